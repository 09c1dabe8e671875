"""The peer of the ellipses, as a process of its own. It prints the best of three times from array to table."""

import sys

import sep
from astropy.io import fits

from timing.clock import best_of


def extract() -> None:
    sky = sep.Background(pixels)
    sep.extract(pixels - sky, 1.5, err=sky.globalrms)


pixels = fits.getdata(sys.argv[1]).astype("f4")
print(best_of(3, extract))
