"""Improve a PSF table from the stars' residuals, keeping only the detail that rises above the noise."""

import numpy as np
from scipy import fft, ndimage, optimize

from nova_engine.geometry.ellipses import Floats
from nova_engine.psf.cutouts import Cutouts
from nova_engine.psf.table import MARGIN, Psf

_CORE_LEVEL = 0.25
"""The share of the peak above which the table is taken for the core, whose blurred copies model the rest."""
_HALO_STEP = 1.7
"""The ratio between the widths of successive halos."""
_WING_SLOPE = 5 / 3
"""The flux at a distance r falls as r to this power in Kolmogorov seeing. It sets how much a wide halo may hold."""
_SHAPE_ERROR = 0.1
"""How far the smooth model may be from the table, as a share of it, without being pulled about."""
_SIGNIFICANCE = 2.0
"""Detail is kept where its local rms is this many times the noise."""


def improved_table(psf: Psf, table: Floats, cutouts: Cutouts) -> Floats:
    """Return the table, which is on the grid of `psf`, moved towards the stars and freed of noise."""
    total, weight = _stacked_residuals(psf, cutouts)
    # With few stars, only a wider kernel reaches the samples between their pixels.
    scale = max(0.5, 0.5 * psf.oversampling / np.sqrt(len(cutouts)))
    total, weight = (ndimage.gaussian_filter(sums, scale, mode="constant") for sums in (total, weight))
    weight += 1e-6 * weight.max() + 1e-30
    measured = table + total / weight
    smooth, sky = _core_with_halos(psf, measured, weight)
    detail = _significant_part(measured - smooth - sky, weight, scale)
    distance = np.hypot(psf.axis, psf.axis[:, None]) / psf.radius
    return (smooth + detail * (4 - 4 * distance).clip(0, 1)) * (distance < 1)


def median_residual(psf: Psf, cutouts: Cutouts) -> Floats:
    """Return the stars' median residual on the table's grid. It needs no weights, so the PSF may be far from right."""
    shares = np.where(cutouts.usable > 0, cutouts.residual / cutouts.flux[:, None, None], 0)
    places = np.meshgrid(*[psf.axis + shares.shape[1] // 2] * 2, indexing="ij")
    return ndimage.map_coordinates(np.median(shares, axis=0), places, float, order=1)


def _stacked_residuals(psf: Psf, cutouts: Cutouts) -> Floats:
    """Return the weighted sums of the residuals per unit flux, and of their weights, at each sample of the table."""
    step, side = psf.oversampling, len(psf.axis)
    pad = side // 4 + step
    sums = np.zeros((2, side + 2 * pad, side + 2 * pad))
    corners = pad + MARGIN + step * (psf.radius - cutouts.light.shape[1] // 2) - np.rint(cutouts.offsets * step)
    end = step * cutouts.light.shape[1]
    factors = cutouts.star_weight * cutouts.flux
    for star in np.flatnonzero(factors):
        left, bottom = corners[star].astype(int)
        weight = cutouts.weight[star] * factors[star]
        sums[0, bottom : bottom + end : step, left : left + end : step] += weight * cutouts.residual[star]
        sums[1, bottom : bottom + end : step, left : left + end : step] += weight * cutouts.flux[star]
    return sums[:, pad:-pad, pad:-pad]


def _core_with_halos(psf: Psf, measured: Floats, weight: Floats) -> tuple[Floats, float]:
    """Fit a table with a Gaussian, with blurred copies of its own core, and with a constant. Return the two parts.

    The constant is the error of the stars' local sky, which only the wings' shape can tell from the wings.
    """
    sigma, side = float(psf.star.b[0]), len(measured)
    peak = np.max(measured * (weight > 1e-3 * weight.max()) * (psf.basis[0] > 0.1 * psf.basis[0].max()))
    core = (measured - _CORE_LEVEL * peak).clip(0) * (psf.basis[0] > 0.3 * _CORE_LEVEL * psf.basis[0].max())
    widths = 0.35 * sigma * _HALO_STEP ** np.arange(np.log(psf.radius / (1.2 * sigma)) / np.log(_HALO_STEP))
    size = (fft.next_fast_len(side + side // 3, real=True),) * 2
    frequency = 2 * np.pi * psf.oversampling * np.hypot(fft.rfftfreq(size[0]), fft.fftfreq(size[0])[:, None])
    # The last halo falls as the power law of seeing, and the others are Gaussians.
    transfer = [*np.exp(-((widths[:, None, None] * frequency) ** 2) / 2), np.exp(-((sigma * frequency) ** _WING_SLOPE))]
    halos = fft.irfft2(fft.rfft2(core / max(core.sum(), 1e-30), size) * transfer, size)[:, :side, :side]
    planes = np.concatenate([halos * psf.oversampling**2, gaussian_table(psf.axis, psf.star.moments[:, 0])[None]])
    expected = (
        np.append(np.minimum(sigma / widths, 1) ** _WING_SLOPE, [1, 1]) * measured.sum().clip(1) / psf.oversampling**2
    )

    weights = (1 / (1 / weight + (_SHAPE_ERROR * psf.basis[0]) ** 2)).ravel()
    columns = np.vstack([planes.reshape(len(planes), -1), measured.ravel()])
    means = columns @ weights / weights.sum()
    centred = (columns - means[:, None]) * np.sqrt(weights)
    gram = centred @ centred.T
    prior = np.diag(expected**-2.0 + 1e-10 * np.diag(gram)[:-1])
    root = np.linalg.cholesky(gram[:-1, :-1] + prior)
    fluxes = optimize.nnls(root.T, np.linalg.solve(root, gram[:-1, -1]), maxiter=1000)[0]
    return np.tensordot(fluxes, planes, 1), float(means[-1] - fluxes @ means[:-1])


def gaussian_table(axis: Floats, moments: Floats) -> Floats:
    """Return the Gaussian of unit flux with these moments xx, yy and xy, on a table's grid."""
    (xx, yy, xy), x, y = moments, axis, axis[:, None]
    area = xx * yy - xy**2
    return np.exp((2 * xy * x * y - yy * x**2 - xx * y**2) / (2 * area)) / (2 * np.pi * np.sqrt(area))


def _significant_part(detail: Floats, weight: Floats, scale: float) -> Floats:
    """Return what stands above the noise in a table, looking at three ever coarser scales."""
    kept = np.zeros_like(detail)
    for level in range(3):
        width = scale * 2.5**level
        evidence, left = weight, detail - kept
        if level:
            evidence = ndimage.gaussian_filter(weight, width, truncate=3)
            left = ndimage.gaussian_filter(weight * left, width, truncate=3) / evidence
        squares = left**2 * evidence * 4 * np.pi * width**2
        # Correlated noise and faint neighbours make the table noisier than its weights say.
        noise = max(1.0, float(np.median(squares[::2, ::2])) / 0.455)
        power = ndimage.uniform_filter(squares, 2 * round(2 * width) + 1) / noise
        kept += left * (1 - _SIGNIFICANCE**2 / power.clip(_SIGNIFICANCE**2))
    return kept
