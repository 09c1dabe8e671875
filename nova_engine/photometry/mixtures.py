"""Sersic profiles and PSFs as sums of Gaussians, whose convolution is again a sum of Gaussians.

Hogg and Lang (2013, PASP 125, 719) describe the method.
"""

from functools import cache, lru_cache
from itertools import product

import numpy as np
from scipy import optimize, special

from nova_engine.geometry.ellipses import Floats
from nova_engine.psf.table import Psf

LOWEST_INDEX, HIGHEST_INDEX = 0.5, 6.0
"""A sum of Gaussians cannot be flatter than one Gaussian, whose index is 0.5. Few galaxies are steeper than 6."""
CONCENTRATIONS = np.linspace(-5, 5, 41)
"""The fit varies the index through a concentration, which has no bounds. The profiles are tabulated at these."""
SERSIC_VARIANCES = 3.0 ** np.arange(-7, 5) / (2 * np.log(2))
"""In squared half-light radii. One of them is the profile of index 0.5 exactly."""
_PSF_CORES, _PSF_RATIOS = (0.7, 0.8, 0.9, 1.0), (1.6, 2.0, 2.5)
"""The widths tried for the narrowest of a PSF's three Gaussians, in its sigmas, and from each to the next."""


def sersic_index(concentration: Floats) -> Floats:
    """Return the Sersic index that each concentration stands for."""
    return LOWEST_INDEX * (HIGHEST_INDEX / LOWEST_INDEX) ** special.expit(concentration)


def concentration_of(index: Floats) -> Floats:
    """Return the concentration of each Sersic index. An index out of range gets the nearest in range."""
    return np.interp(np.log(index), np.log(sersic_index(CONCENTRATIONS)), CONCENTRATIONS)


@cache
def sersic_shares() -> Floats:
    """Return the share of the flux in each of `SERSIC_VARIANCES`, with a row for each of `CONCENTRATIONS`."""
    edges = np.r_[0, np.geomspace(0.02, 12, 40), np.inf]
    gaussians = -np.diff(np.exp(-(edges[:, None] ** 2) / (2 * SERSIC_VARIANCES)), axis=0)
    rows = []
    for index in sersic_index(CONCENTRATIONS):
        rings = np.diff(special.gammainc(2 * index, special.gammaincinv(2 * index, 0.5) * edges ** (1 / index)))
        shares = optimize.nnls(gaussians, rings)[0]
        rows.append(shares / shares.sum())
    return np.array(rows)


@lru_cache(4)
def psf_mixture(psf: Psf) -> tuple[Floats, Floats]:
    """Approximate a PSF by three concentric Gaussians.

    Returns
    -------
    moments : array of shape (3, 3)
        The xx, yy and xy of each Gaussian, in square pixels.
    shares : array of shape (terms, 3)
        The flux of each Gaussian in each plane of the PSF's basis.
    """
    xx, yy, xy = moments = psf.star.moments[:, 0]
    # Every other sample is enough, as the table is oversampled.
    near = np.flatnonzero(abs(psf.axis) < 10 * psf.star.a[0])[::2]
    x, y = psf.axis[near], psf.axis[near, None]
    determinant = xx * yy - xy**2
    squared_radius = ((yy * x**2 + xx * y**2 - 2 * xy * x * y) / determinant).reshape(-1, 1)
    planes = psf.basis[:, near][:, :, near].reshape(len(psf.basis), -1).T * 2 * np.pi * np.sqrt(determinant)
    flux = np.eye(len(psf.basis))[0]

    def fit(core: float, ratio: float) -> tuple[float, Floats, Floats]:
        scales = (core * ratio ** np.arange(3)) ** 2
        gaussians = np.exp(-squared_radius / (2 * scales)) / scales
        # The widest Gaussian takes whatever flux the other two leave.
        design, target = gaussians[:, :2] - gaussians[:, 2:], planes - gaussians[:, 2:] * flux
        narrow = np.linalg.lstsq(design, target)[0]
        misfit = float(((design @ narrow - target)[:, 0] ** 2).sum())
        return misfit, np.outer(scales, moments), np.column_stack([*narrow, flux - narrow.sum(0)])

    return min((fit(*widths) for widths in product(_PSF_CORES, _PSF_RATIOS)), key=lambda trial: trial[0])[1:]
