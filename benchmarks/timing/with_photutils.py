"""The peer of a measured catalogue, as a process of its own. It prints the seconds from array to table."""

import sys
import time

from astropy.convolution import convolve
from astropy.io import fits
from photutils.background import Background2D
from photutils.segmentation import SourceCatalog, SourceFinder, make_2dgaussian_kernel

pixels = fits.getdata(sys.argv[1]).astype("f4")
start = time.perf_counter()
sky = Background2D(pixels, 64)
light = pixels - sky.background
smooth = convolve(light, make_2dgaussian_kernel(2.0, size=3))
segments = SourceFinder(5)(smooth, 1.5 * sky.background_rms)
SourceCatalog(light, segments, convolved_data=smooth, error=sky.background_rms).to_table()
print(time.perf_counter() - start)
