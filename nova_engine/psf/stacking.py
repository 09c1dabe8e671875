"""Improve a PSF table from the stars' residuals, keeping only the detail that rises above the noise."""

import numpy as np
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats
from nova_engine.psf.cutouts import Cutouts
from nova_engine.psf.table import MARGIN, Psf
from nova_engine.psf.wings import fit_wings, inner_part

_ATTACHED_LEVEL, _LOBE_LEVEL = 0.005, 0.05
"""Shares of the peak. Detail must touch an area that is above the first, and somewhere above the second."""
_LOBE_SIGMAS = 3.5
"""How far the first estimate of the PSF reaches. The wings beyond are added by the later rounds."""
_MEDIAN_SQUARE = 0.455
"""Of a unit normal deviate."""
_MOST_EXCESS_NOISE = (3.0, 30.0, np.inf)
"""At each scale. A larger excess of fine variance over the whole table is structure, such as diffraction rings."""
_SIGNIFICANCE = 2.0
"""Detail is kept where its local rms is this many times the noise."""


def improved_table(psf: Psf, table: Floats, cutouts: Cutouts) -> Floats:
    """Return a table on the grid of `psf`, moved towards the stars, freed of noise, and extended with its wings."""
    sums, say = _stacked_residuals(psf, cutouts), cutouts.star_weight * cutouts.flux**2 + 1e-30
    # With few stars, only a wider kernel reaches the samples between their pixels.
    scale = max(0.5, psf.oversampling * min(0.45, 0.8 * np.linalg.norm(say) / say.sum()))
    total, weight, scatter = ndimage.gaussian_filter(sums, (0, scale, scale), mode="constant")
    # Smoothing blunts the correction, and sharpening it again saves rounds.
    correction = total / weight.clip(1e-6)
    measured = table + 2 * correction - ndimage.gaussian_filter(correction, scale)
    weight = weight**2 / scatter.clip(1e-30)
    weight += 1e-9 * weight.max() + 1e-30
    extended, sky = fit_wings(psf, measured, weight)
    smooth = extended[inner_part(psf)]
    detail = _significant_part(measured - smooth - sky, weight, scale)
    # Spikes and tails reach out from the star. An island of detail is what is left of a neighbour.
    core = np.maximum(smooth, table) > _ATTACHED_LEVEL * table.max()
    islands = ndimage.label(core | (detail != 0))[0]
    detail *= np.bincount(islands.ravel(), (table > _LOBE_LEVEL * table.max()).ravel())[islands] > 0
    distance = np.hypot(psf.axis, psf.axis[:, None]) / psf.radius
    smooth += detail * (4 - 4 * distance).clip(0, 1)
    return _with_even_flux(extended, psf.oversampling)


def _with_even_flux(table: Floats, oversampling: int) -> Floats:
    """Scale a table so that a star has the same flux wherever it falls in its pixel.

    One frame cannot show this by itself, since each star's flux is free.
    """
    phases = [table[row::oversampling, column::oversampling] for row, column in np.ndindex(oversampling, oversampling)]
    mean = table.sum() / len(phases)
    for phase in phases:
        phase *= np.clip(mean / (phase.sum() or 1.0), 0.5, 2)
    return table


def median_residual(psf: Psf, cutouts: Cutouts, lobes_reach: float) -> Floats:
    """Return the stars' median residual on the table's grid. It needs no weights, so the PSF may be far from right.

    It covers the star and its other lobes, and nothing further out, where neighbours may line up.
    """
    shares = np.where(cutouts.usable > 0, cutouts.residual / cutouts.flux[:, None, None], 0)
    places = np.meshgrid(*[psf.axis + shares.shape[1] // 2] * 2, indexing="ij")
    x, y, star = psf.axis, psf.axis[:, None], psf.star
    sigmas = np.hypot(*star.along_axes(np.zeros(1, int), x, y))
    if lobes_reach:
        sigmas = np.minimum(sigmas, (np.hypot(x, y) - lobes_reach) / star.b + _LOBE_SIGMAS / 2)
    median = ndimage.map_coordinates(np.median(shares, axis=0), places, float, order=1)
    return median * (_LOBE_SIGMAS - sigmas).clip(0, 1)


def _stacked_residuals(psf: Psf, cutouts: Cutouts) -> Floats:
    """Return, on the table's grid, the weighted sum of the residuals per unit flux, its weight, and its variance."""
    step, side = psf.oversampling, len(psf.axis)
    pad = side // 4 + step
    sums = np.zeros((3, side + 2 * pad, side + 2 * pad))
    corners = pad + MARGIN + step * (psf.radius - cutouts.light.shape[1] // 2) - np.rint(cutouts.offsets * step)
    end = step * cutouts.light.shape[1]
    factors = cutouts.star_weight * cutouts.flux
    # The weights fall steeply towards a star's peak. Levelled, they let the peak keep its own residual when smoothed.
    levelling = 1 / (np.tensordot(factors * cutouts.flux, cutouts.weight, 1) + 1e-30)
    for star in np.flatnonzero(factors):
        left, bottom = corners[star].astype(int)
        weight = cutouts.weight[star] * factors[star] * levelling
        terms = (cutouts.residual[star], cutouts.flux[star], weight * cutouts.variance[star])
        for plane, term in zip(sums[:, bottom : bottom + end : step, left : left + end : step], terms, strict=True):
            plane += weight * term
    return sums[:, pad:-pad, pad:-pad]


def _significant_part(detail: Floats, weight: Floats, scale: float) -> Floats:
    """Return what stands above the noise in a table, looking at three ever coarser scales."""
    kept = np.zeros_like(detail)
    for level, most_excess in enumerate(_MOST_EXCESS_NOISE):
        width = scale * 2.5**level
        evidence, left = weight, detail - kept
        if level:
            evidence = ndimage.gaussian_filter(weight, width, truncate=3)
            left = ndimage.gaussian_filter(weight * left, width, truncate=3) / evidence
        squares = left**2 * evidence * 4 * np.pi * width**2
        # Correlated noise and faint neighbours make the table noisier than its weights say.
        noise = np.clip(np.median(squares[::2, ::2]) / _MEDIAN_SQUARE, 1, most_excess)
        power = ndimage.uniform_filter(squares, 2 * round(2 * width) + 3) / noise
        kept += left * (1 - _SIGNIFICANCE**2 / power.clip(_SIGNIFICANCE**2))
    return kept
