"""The sky under the sources, measured on the image less their models.

It is fitted coarse to fine. Each finer grid adds detail only as far as the detail stands above its noise, so the sky
follows a nebula closely, stays smooth on an empty field, and is interpolated beneath galaxies.
"""

from itertools import pairwise, product

import numpy as np
from astropy.stats import mad_std
from numba import njit
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats

_OUTLIER_SIGMAS, _OUTLIER_COUNTS = 3.0, 2.0
"""A pixel loses weight beyond the sum of these. Without the second, single photons on a dark sky would be outliers."""
_MODEL_ERROR = 0.1
"""The share of a source's light that may be wrong in a pixel. Bright pixels so say little of the sky."""
_NEIGHBOURHOOD, _CHANCE = 5, 1.6
"""Detail is kept where the mean chi-squared of this many cells, squared, exceeds what chance gives at two sigma."""
_SEAM_BAND, _SEAM_SCORE, _SEAM_CLIP = 32, 3.8, 3.0
"""A seam is sought in bands of this many pixels. Its steps, clipped at this sigma, need this mean chi-squared."""
_FEWEST_BANDS, _MOST_SEAMS = 4, 7
"""A shorter seam cannot be told from a source's edge, and more of them are stripes in the bias."""


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _column_sums(light: Floats, model: Floats, variance: Floats, height: int, count: float) -> Floats:
    """Sum bands of rows: the weighted residual, its weights, and the weights before outliers lose theirs."""
    sums = np.zeros((3, -(-len(light) // height), light.shape[1]), np.float32)
    zero, one = np.float32(0), np.float32(1)
    for row in range(len(light)):
        total, kept, weights = sums[0, row // height], sums[1, row // height], sums[2, row // height]
        for column in range(light.shape[1]):
            residual = light[row, column] - model[row, column]
            noise = variance[row, column] + (np.float32(_MODEL_ERROR) * model[row, column]) ** 2
            weight = one / noise if variance[row, column] > 0 else zero
            limit = np.float32(_OUTLIER_SIGMAS) * np.sqrt(noise) + np.float32(_OUTLIER_COUNTS * count)
            share = (limit / residual) ** 2 if abs(residual) > limit else one
            total[column] += weight * share * residual
            kept[column] += weight * share
            weights[column] += weight
    return sums


def cell_means(light: Floats, model: Floats, variance: Floats, cell: tuple[int, int], count: float) -> Floats:
    """Return the robust mean of `light - model` in cells of this shape, and the inverse of its variance.

    `count` is the step between the pixels' values where they are few photons, and otherwise 0.
    """
    light, model, variance = map(np.ascontiguousarray, (light, model, variance))
    sums = _column_sums(light, model, variance, cell[0], count)
    total, kept, weight = np.add.reduceat(sums, range(0, light.shape[1], cell[1]), axis=2)
    return np.array([total / np.maximum(kept, 1e-30), weight], float)


def find_seams(light: Floats, model: Floats, variance: Floats, count: float) -> list[tuple[slice, slice]]:
    """Return the rectangles between the straight steps in the sky's level that a detector's amplifiers leave."""
    edges = []
    for axis, cell in enumerate([(1, _SEAM_BAND), (_SEAM_BAND, 1)]):
        means, weights = np.moveaxis(cell_means(light, model, variance, cell, count), axis + 1, 1)
        steps = np.diff(means, axis=0) * np.sqrt(np.minimum(weights[1:], weights[:-1]) / 2)
        seams = np.empty(0, int)
        if steps.shape[1] >= _FEWEST_BANDS and len(steps):
            # A slope, such as a filament's side, raises the steps on either side too.
            steps -= ndimage.median_filter(steps, (7, 1))
            score = np.minimum((steps / max(1, mad_std(steps))) ** 2, _SEAM_CLIP**2).mean(1)
            seams = np.argsort(-score)[: min(_MOST_SEAMS, (score > _SEAM_SCORE).sum())]
        edges.append([slice(*ends) for ends in pairwise([0, *sorted(seams + 1), light.shape[axis]])])
    return list(product(*edges))


def cell_averages(image: Floats, side: int) -> Floats:
    """Return the plain mean of an image in square cells. Those at the far edges may be smaller."""
    rows, columns = (np.arange(0, length, side) for length in image.shape)
    bands = np.array([image[row : row + side].mean(0) for row in rows])
    return np.add.reduceat(bands, columns, axis=1) / np.diff(columns, append=image.shape[1])


def smooth_sky(levels: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the best estimate of the sky in each cell, and its variance, from noisy levels with these weights."""
    if max(levels.shape) <= 3:
        return _plane(levels, weights), np.full(levels.shape, 1 / max(weights.sum(), 1e-9))
    halves = [range(0, length, 2) for length in levels.shape]
    # Uneven weights would turn a slope into an offset, so the slope is taken out before cells are joined.
    slope = _plane(levels, weights)
    total, joined = np.add.reduceat(np.add.reduceat([(levels - slope) * weights, weights], halves[0], 1), halves[1], 2)
    coarse, variance = smooth_sky(total / np.maximum(joined, 1e-30), joined)
    coarse, variance = slope + enlarged(coarse, 2, levels.shape), variance.repeat(2, 0).repeat(2, 1)
    detail = levels - coarse
    power, typical_weight, measured = ndimage.uniform_filter(
        np.array([detail**2 * weights, weights, weights > 0]), (1, _NEIGHBOURHOOD, _NEIGHBOURHOOD)
    )
    signal = (power - _CHANCE * measured).clip(0) / np.maximum(typical_weight, 1e-3 * weights.mean() + 1e-30)
    doubt = signal / (1 + signal * weights)
    kept = doubt * weights
    return coarse + kept * detail, (1 - kept) ** 2 * variance[: len(levels), : levels.shape[1]] + doubt


def flat_sky(levels: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the plane that fits the cells best, and the variance of the true sky about it."""
    plane, total = _plane(levels, weights), max(weights.sum(), 1e-9)
    excess = ((levels - plane) ** 2 * weights).sum() - _CHANCE * (weights > 0).sum()
    return plane, np.full(levels.shape, max(excess, 1) / total)


def interpolation_error(levels: Floats) -> Floats:
    """Return by how much straight lines between cells miss a curved sky: an eighth of its second difference."""
    return ndimage.laplace(np.pad(levels, 1, "reflect", reflect_type="odd"))[1:-1, 1:-1] / 8


def _plane(levels: Floats, weights: Floats) -> Floats:
    """Return the plane that fits the cells best."""
    terms = np.array([np.ones(levels.shape), *np.indices(levels.shape)])
    terms[1:] -= ((terms[1:] * weights).sum((1, 2)) / max(weights.sum(), 1e-30))[:, None, None]
    weighted = terms * weights
    coefficients = np.linalg.lstsq(np.einsum("ijk,ljk", weighted, terms), np.einsum("ijk,jk", weighted, levels))[0]
    return np.einsum("i,ijk", coefficients, terms)


def enlarged(cells: Floats, side: int, shape: tuple[int, ...]) -> Floats:
    """Interpolate cells of this side onto the pixels of an image, along lines that go on past the outer centres."""
    for axis in (1, 0):
        count, length = cells.shape[axis], shape[axis]
        if count == 1:
            cells = cells.repeat(length, axis)
            continue
        starts = np.arange(count) * side
        centres, pixels = (starts + np.minimum(starts + side, length) - 1) / 2, np.arange(length)
        before = (np.searchsorted(centres, pixels) - 1).clip(0, count - 2)
        share = ((pixels - centres[before]) / np.diff(centres)[before]).astype(cells.dtype)
        values = np.diff(cells, axis=axis).take(before, axis)
        values *= share if axis else share[:, None]
        values += cells.take(before, axis)
        cells = values
    return cells
