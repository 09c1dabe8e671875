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
_MISSED_LIGHT = 0.3
"""The share of a source's light that its model may lack, as when a compact galaxy is fitted as a star."""
_NEIGHBOURHOOD, _CHANCE = 5, 1.6
"""Detail is kept where the mean chi-squared of this many cells, squared, exceeds what chance gives at two sigma."""
_SEAM_BAND, _SEAM_SCORE, _SEAM_CLIP = 32, 3.8, 3.0
"""A seam is sought in bands of this many pixels. Its steps, clipped at this sigma, need this mean chi-squared."""
_FEWEST_BANDS, _MOST_SEAMS = 4, 7
"""A shorter seam cannot be told from a source's edge, and more of them are stripes in the bias."""


@njit(cache=True, nogil=True, fastmath=True)
def _empty_into(cells: Floats, columns: Floats, width: int) -> None:
    """Set a row of cells of this width to the sums of their columns, and set the columns to zero."""
    for cell in range(len(cells)):
        total = np.float32(0)
        for column in range(np.uintp(cell * width), np.uintp(min((cell + 1) * width, len(columns)))):
            total += columns[column]
            columns[column] = 0
        cells[cell] = total


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _robust_sums(light: Floats, model: Floats, variance: Floats, height: int, width: int, count: float) -> Floats:
    """Sum in each cell the weighted residual, its weights, and the weights before outliers lose theirs."""
    sums = np.empty((3, -(-len(light) // height), -(-light.shape[1] // width)))
    columns, zero, one = np.zeros((3, light.shape[1]), np.float32), np.float32(0), np.float32(1)
    total, kept, weights = columns[0], columns[1], columns[2]
    for row in range(len(light)):
        for column in range(light.shape[1]):
            residual = light[row, column] - model[row, column]
            noise = variance[row, column] + (np.float32(_MODEL_ERROR) * model[row, column]) ** 2
            weight = one / noise if variance[row, column] > 0 else zero
            limit = np.float32(_OUTLIER_SIGMAS) * np.sqrt(noise) + np.float32(_OUTLIER_COUNTS * count)
            share = (limit / residual) ** 2 if abs(residual) > limit else one
            total[column] += weight * share * residual
            kept[column] += weight * share
            weights[column] += weight
        if (row + 1) % height == 0 or row == len(light) - 1:
            for kind in range(3):
                _empty_into(sums[kind, row // height], columns[kind], width)
    return sums


@njit(cache=True, nogil=True, fastmath=True)
def _plain_sums(image: Floats, side: int) -> Floats:
    sums, columns = np.empty((-(-len(image) // side), -(-image.shape[1] // side))), np.zeros(image.shape[1], np.float32)
    for row in range(len(image)):
        for column in range(image.shape[1]):
            columns[column] += image[row, column]
        if (row + 1) % side == 0 or row == len(image) - 1:
            _empty_into(sums[row // side], columns, side)
    return sums


def cell_means(light: Floats, model: Floats, variance: Floats, cell: tuple[int, int], count: float) -> Floats:
    """Return the robust mean of `light - model` in cells of this shape, and the inverse of its variance.

    `count` is the step between the pixels' values where they are few photons, and otherwise 0.
    """
    light, model, variance = map(np.ascontiguousarray, (light, model, variance))
    total, kept, weight = _robust_sums(light, model, variance, *cell, count)
    return np.array([total / np.maximum(kept, 1e-30), weight])


def find_seams(light: Floats, model: Floats, variance: Floats, count: float) -> list[tuple[slice, slice]]:
    """Return the rectangles between the straight steps in the sky's level that a detector's amplifiers leave."""
    edges = []
    for axis, cell in enumerate([(1, _SEAM_BAND), (_SEAM_BAND, 1)]):
        means, weights = np.moveaxis(cell_means(light, model, variance, cell, count), axis + 1, 1)
        steps = np.diff(means, axis=0) * np.sqrt(np.minimum(weights[1:], weights[:-1]) / 2)
        seams = np.empty(0, int)
        if steps.shape[1] >= _FEWEST_BANDS and (sample := steps[::3][steps[::3] != 0]).size:
            steps /= max(1, mad_std(sample))
            likely = np.flatnonzero(_seam_score(steps) > _SEAM_SCORE)
            # A slope, such as a filament's side, raises the steps on either side too.
            slopes = np.median(steps[(likely[:, None] + np.arange(-3, 4)).clip(0, len(steps) - 1)], axis=1)
            score = _seam_score(steps[likely] - slopes)
            seams = likely[np.argsort(-score)[: min(_MOST_SEAMS, (score > _SEAM_SCORE).sum())]]
        edges.append([slice(*ends) for ends in pairwise([0, *sorted(seams + 1), light.shape[axis]])])
    return list(product(*edges))


def _seam_score(steps: Floats) -> Floats:
    return np.minimum(steps**2, _SEAM_CLIP**2).mean(1)


def cell_averages(image: Floats, side: int) -> Floats:
    """Return the plain mean of an image in square cells. Those at the far edges may be smaller."""
    heights, widths = (np.diff(range(0, length, side), append=length) for length in image.shape)
    return _plain_sums(np.ascontiguousarray(image), side) / np.outer(heights, widths)


def smooth_sky(levels: Floats, weights: Floats, model: Floats) -> tuple[Floats, Floats]:
    """Return the best estimate of the sky in each cell, and its variance, from noisy levels with these weights.

    `model` is the mean light of the sources in each cell.
    """
    if max(levels.shape) <= 3:
        return _plane(levels, weights), np.full(levels.shape, 1 / max(float(weights.sum()), 1e-9))
    # Uneven weights would turn a slope into an offset, so the slope is taken out before cells are joined.
    slope = _plane(levels, weights)
    total, light, joined = (
        _plain_sums((cells * weights).astype(np.float32), 2) for cells in (levels - slope, model, 1)
    )
    coarse, variance = smooth_sky(total / np.maximum(joined, 1e-30), joined, light / np.maximum(joined, 1e-30))
    coarse, variance = slope + enlarged(coarse, 2, levels.shape), variance.repeat(2, 0).repeat(2, 1)
    detail = levels - coarse
    # Whether the sky has detail is judged on the emptier cells. In the others, it may be what a source's model lacks.
    emptiness = 1 / (1 + weights * (_MISSED_LIGHT * model) ** 2)
    excess, typical_weight = ndimage.uniform_filter(
        emptiness * [detail**2 * weights - _CHANCE * (weights > 0), weights], (1, _NEIGHBOURHOOD, _NEIGHBOURHOOD)
    )
    signal = excess.clip(0) / np.maximum(typical_weight, 1e-3 * (emptiness * weights).mean() + 1e-30)
    doubt = signal / (1 + signal * weights)
    kept = doubt * weights
    return coarse + kept * detail, (1 - kept) ** 2 * variance[: len(levels), : levels.shape[1]] + doubt


def flat_sky(levels: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the plane that fits the cells best, and the variance of the true sky about it."""
    plane, total = _plane(levels, weights), max(float(weights.sum()), 1e-9)
    excess = ((levels - plane) ** 2 * weights).sum() - _CHANCE * (weights > 0).sum()
    return plane, np.full(levels.shape, max(float(excess), 1) / total)


def interpolation_error(levels: Floats) -> Floats:
    """Return by how much straight lines between cells miss a curved sky: an eighth of its second difference."""
    return ndimage.laplace(np.pad(levels, 1, "reflect", reflect_type="odd"))[1:-1, 1:-1] / 8


def _plane(levels: Floats, weights: Floats) -> Floats:
    """Return the plane that fits the cells best."""
    total = max(float(weights.sum()), 1e-30)
    by_row, by_column, weighted = weights.sum(1), weights.sum(0), weights * levels
    y, x = (np.arange(len(sums)) - np.arange(len(sums)) @ sums / total for sums in (by_row, by_column))
    # The ridge gives no slope along an axis on which the cells do not spread.
    ridge, mixed = 1e-9 * total, y @ weights @ x
    moments = [[by_row @ y**2 + ridge, mixed], [mixed, by_column @ x**2 + ridge]]
    down, across = np.linalg.solve(moments, [weighted.sum(1) @ y, weighted.sum(0) @ x])
    return weighted.sum() / total + down * y[:, None] + across * x


def enlarged(cells: Floats, side: int, shape: tuple[int, ...]) -> Floats:
    """Interpolate cells of this side onto the pixels of an image, along lines that go on past the outer centres."""
    image = np.empty(shape, np.float32)
    _interpolate(np.ascontiguousarray(cells, np.float32), side, image)
    return image


@njit(cache=True, nogil=True, fastmath=True)
def _between_centres(pixel: int, side: int, length: int) -> tuple[int, int, np.float32]:
    """Return the two cells that a pixel is interpolated between, and its share of the way from one to the other."""
    last = (length - 1) // side
    before = max(min((2 * pixel - side + 1) // (2 * side), last - 1), 0)
    after = min(before + 1, last)
    start, end = before * side + (side - 1) / 2, (after * side + min((after + 1) * side, length) - 1) / 2
    return before, after, np.float32((pixel - start) / (end - start) if after > before else 0)


@njit(cache=True, nogil=True, fastmath=True)
def _interpolate(cells: Floats, side: int, image: Floats) -> None:
    height, width = image.shape
    lines = np.empty((len(cells), width), np.float32)
    for column in range(width):
        before, after, share = _between_centres(column, side, width)
        for row in range(len(cells)):
            lines[row, column] = cells[row, before] + share * (cells[row, after] - cells[row, before])
    for row in range(height):
        before, after, share = _between_centres(row, side, height)
        below, above, line = lines[before], lines[after], image[row]
        for column in range(width):
            line[column] = below[column] + share * (above[column] - below[column])
