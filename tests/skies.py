"""Frames of Gaussian sources, written without Nova's simulator so that they can check it."""

import numpy as np
from astropy.io import fits
from astropy.modeling.models import Gaussian2D
from astropy.wcs import WCS

from nova_engine.geometry.ellipses import Ellipses

SHAPE = (160, 224)
STARS = Ellipses.of([30.3, 80.7, 170.2, 50.5, 140.8, 195.1], [25.6, 50.2, 30.9, 120.4, 110.3, 135.7], 1.6, 1.6)
EMPTY_SKY = (100.0, 135.0)


def light(sources, shape=SHAPE, peak=40.0):
    y, x = np.indices(shape)
    return sum((Gaussian2D(peak, *row[:5])(x, y) for row in sources.columns.T), np.zeros(shape))


def star_field(sources, shape=SHAPE, peak=40.0, seed=0):
    """`peak` is in sigmas of the noise, which is 5 on a sky of 300."""
    return (300 + 5 * (light(sources, shape, peak) + np.random.default_rng(seed).normal(size=shape))).astype("f4")


def tangent_wcs(axes=("RA---TAN", "DEC--TAN"), centre=(150.0, 2.0)):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix, wcs.wcs.cdelt = axes, centre, [1, 1], [-1 / 3600, 1 / 3600]
    return wcs


def write_image(path, pixels, wcs=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, pixels, tangent_wcs().to_header() if wcs else None, overwrite=True)
    return path


def positions(table):
    return np.column_stack([table["X_IMAGE"], table["Y_IMAGE"]]) - 1


def distances(points, others):
    """From each point to the nearest of the others."""
    return np.linalg.norm(np.reshape(points, (-1, 1, 2)) - others, axis=2).min(axis=1, initial=np.inf)
