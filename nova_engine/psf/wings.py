"""A smooth model of a PSF of any shape, which carries its wings on to where the stars are too faint to show them."""

import numpy as np
from scipy import fft, ndimage, optimize

from nova_engine.geometry.ellipses import Floats
from nova_engine.psf.table import MARGIN, Psf

EXTENSION = 2
"""How many times further out the wings are carried than the stars' cutouts reach."""
_CORE_LEVEL = 0.12
"""The share of the peak above which the table is taken for the core, whose blurred copies model the rest."""
_GAUSSIAN, _SEEING, _DIFFRACTION = 2.0, 5 / 3, 1.0
"""Exponents of a halo's Fourier transform. Seeing falls as r to the power -11/3, and diffraction as r to the -3."""
_HALOS = np.array(
    [
        *[(_GAUSSIAN, width, 1.0) for width in (0.35, 0.6, 1.0, 1.6)],
        (_GAUSSIAN, 2.6, 0.1),
        (_SEEING, 0.8, 1.0),
        (_SEEING, 2.0, 0.2),
        (_DIFFRACTION, 0.7, 0.2),
        (_DIFFRACTION, 5.0, 0.03),
    ]
)
"""The exponent, the width in the star's sigmas, and the share of the flux that is plausible. Wide halos are all power
laws, since a wide Gaussian could not be told from the sky."""
_AIRY_SHARE, _AIRY_ERROR = 0.25, 0.001
"""The share of the flux in the last halo where a star has diffraction rings, and its error. A round aperture with a
central obstruction of a fifth puts 0.6 sigma / r of a star's light beyond a radius r, and so does this halo. A cutout
ends too near the star to tell that light from the sky."""
_RING_SIGMAS, FAINTEST_RING, _BRIGHTEST_RING = 4.5, 0.007, 0.1
"""The first diffraction ring lies within this many sigmas, and has a `ring_height` between these. Defocus has more."""
_SHAPE_ERROR = 0.3
"""How far the smooth model may be from the table, as a share of it, without being pulled about."""


def gaussian_table(axis: Floats, moments: Floats) -> Floats:
    """Return the Gaussian of unit flux with these moments xx, yy and xy, on a table's grid."""
    (xx, yy, xy), x, y = moments, axis, axis[:, None]
    area = xx * yy - xy**2
    return np.exp((2 * xy * x * y - yy * x**2 - xx * y**2) / (2 * area)) / (2 * np.pi * np.sqrt(area))


def inner_part(psf: Psf) -> tuple[slice, slice]:
    """Return where the table of `psf` lies in one that reaches `EXTENSION` times as far."""
    first = (EXTENSION - 1) * psf.radius * psf.oversampling
    return (slice(first, first + len(psf.axis)),) * 2


def ring_height(psf: Psf) -> float:
    """Return by what share of its centre the light rises again all round the core. In a galaxy it never does."""
    ring = np.rint(np.hypot(psf.axis, psf.axis[:, None]) * psf.oversampling)
    near = ring <= _RING_SIGMAS * psf.star.size[0] * psf.oversampling
    profile = ndimage.median(psf.basis[0][near], ring[near], np.unique(ring[near]))
    return float((profile - np.minimum.accumulate(profile)).max() / max(profile[0], 1e-30))


def fit_wings(psf: Psf, measured: Floats, weight: Floats) -> tuple[Floats, float]:
    """Fit a noisy table with a Gaussian, blurred copies of its own core, and a constant.

    Return the model on the extended table, and the constant. That is the error of the stars' local sky, which only
    the wings' shape can tell from the wings.
    """
    before, inner = psf.basis[0], inner_part(psf)
    side = 2 * (EXTENSION * psf.radius * psf.oversampling + MARGIN) + 1
    size = fft.next_fast_len(side, real=True)
    core = np.zeros((size, size), np.float32)
    core[inner] = (measured - _CORE_LEVEL * before.max()).clip(0) * (before > 0.3 * _CORE_LEVEL * before.max())
    core *= psf.oversampling**2 / max(core.sum(), 1e-30)
    exponent, width, plausible = _HALOS.T.astype(np.float32)
    frequency = np.hypot(fft.rfftfreq(size), fft.fftfreq(size)[:, None]) * 2 * np.pi * psf.oversampling * psf.star.b
    transfer = np.exp(
        -((width[:, None, None] * frequency.astype(np.float32)) ** exponent[:, None, None]).clip(0, 60) / 2
    )
    halos = fft.irfft2(fft.rfft2(core) * transfer, core.shape)[:, :side, :side]
    gaussian = gaussian_table(psf.axis, psf.star.moments[:, 0])

    weights = (1 / (1 / weight + (_SHAPE_ERROR * before) ** 2)).ravel()
    columns = np.concatenate([halos[:, *inner], [gaussian, measured]]).reshape(-1, weights.size)
    means = columns @ weights / weights.sum()
    centred = (columns - means[:, None]) * np.sqrt(weights)
    gram = centred @ centred.T
    expected, doubt = np.zeros(len(_HALOS) + 1), np.append(plausible, 1.0)
    if FAINTEST_RING < ring_height(psf) < _BRIGHTEST_RING:
        expected[-2], doubt[-2] = _AIRY_SHARE, _AIRY_ERROR
    root = np.linalg.cholesky(gram[:-1, :-1] + np.diag(doubt**-2.0 + 1e-10 * np.diag(gram)[:-1]))
    fluxes = optimize.nnls(root.T, np.linalg.solve(root, gram[:-1, -1] + expected / doubt**2), maxiter=1000)[0]
    model = np.tensordot(fluxes[:-1].astype(np.float32), halos, 1).astype(float)
    model[inner] += fluxes[-1] * gaussian
    return model, float(means[-1] - fluxes @ means[:-1])
