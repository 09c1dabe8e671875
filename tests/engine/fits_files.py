"""Small FITS files and star fields for the tests of the readers."""

import numpy as np
from astropy.io import fits

from nova_engine.io.files import read_frame

SIDE = 128
PLACES = np.array([(x, y) for x in (17, 47, 78, 108) for y in (18, 49, 77, 107)]) + np.random.default_rng(3).uniform(
    -3, 3, (16, 2)
)
ARCSEC = 1 / 3600
TAN = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 61.0, "CRVAL2": -12.0, "CRPIX1": 64.0, "CRPIX2": 64.0}
TAN |= {"CD1_1": -ARCSEC, "CD1_2": 0.0, "CD2_1": 0.0, "CD2_2": ARCSEC}


def starlight(flux=2e4, sigma=1.5, places=PLACES, side=SIDE):
    along = [np.exp(-((np.arange(side) - axis[:, None]) ** 2) / 2 / sigma**2) for axis in np.transpose(places)]
    return along[1].T @ along[0] * flux / (2 * np.pi * sigma**2)


def counts(mean, seed=0):
    return np.random.default_rng(seed).poisson(mean).astype("f4")


LIGHT = starlight()
SCIENCE = counts(LIGHT + 400)


def hdu(name, pixels, **cards):
    return fits.ImageHDU(pixels, fits.Header(cards), name)


def write_hdus(path, *extensions, **primary):
    fits.HDUList([fits.PrimaryHDU(header=fits.Header(primary)), *extensions]).writeto(path, overwrite=True)
    return path


def write_pixels(path, pixels=SCIENCE, **cards):
    fits.writeto(path, pixels, fits.Header(cards), overwrite=True)
    return path


def through_file(folder, pixels=SCIENCE, **cards):
    return read_frame(write_pixels(folder / "a.fits", pixels, **cards))


def blank(frame):
    return np.isnan(frame.good_pixels)
