"""The sky's level in each cell, by SExtractor's estimate of the mode."""

import numpy as np
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats, Integers
from nova_engine.imaging.arrays import HOST, Array, Arrays
from nova_engine.imaging.mesh import cell_side, cells_of, filled, interpolated

_CLIP, _MOST_ROUNDS, _CROWDED = 3.0, 40, 0.3


def quantiles(cells: Array, arrays: Arrays, count: int = 256) -> tuple[Floats, Integers]:
    """Evenly spaced ones of each cell, which say all that its pixels do about the level; and how many are not blank."""
    xp = arrays.xp
    values = xp.reshape(cells, (cells.shape[0], -1))
    counts = values.shape[1] - arrays.download(xp.count_nonzero(xp.isnan(values), axis=1)).astype(int)
    places = (counts[:, None] * ((np.arange(count) + 0.5) / count)).astype(np.int64)
    ordered = xp.sort(xp.where(xp.isnan(values), np.inf, values), axis=1, stable=False)
    return np.nan_to_num(arrays.download(xp.take_along_axis(ordered, arrays.upload(places), axis=1)), posinf=0), counts


def level_mesh(ordered: Floats, counts: Integers) -> Floats:
    """From the quantiles of each cell, and its count as (rows, columns)."""
    mesh = filled(_mode(ordered.reshape(counts.size, -1)).reshape(counts.shape), counts >= 0.5 * counts.max())
    # Along an edge the median runs along it, and a corner is left as it is, so that a gradient stays straight.
    smooth = ndimage.median_filter(mesh, 3)
    smooth[[0, -1]] = ndimage.median_filter(mesh[[0, -1]], (1, 3), mode="nearest")
    smooth[:, [0, -1]] = ndimage.median_filter(mesh[:, [0, -1]], (3, 1), mode="nearest")
    return smooth.astype(np.float32)


def local_level(image: Floats, side: int) -> Floats:
    """At each pixel of an image that is NaN where blank, from small cells of about this side."""
    cell = [cell_side(length, side) for length in image.shape]
    ordered, counts = quantiles(cells_of(image, cell[0], cell[1], HOST), HOST, 32)
    rows = -(-len(image) // cell[0])
    mesh = level_mesh(ordered, counts.reshape(rows, -1))
    return interpolated(mesh, image.shape, (slice(None), slice(None)))


def _mode(ordered: Floats) -> Floats:
    """Clip round the median until nothing changes. Where what is left is still skewed, the median is the safer."""
    cells, middle = np.arange(len(ordered)), ordered[:, ordered.shape[1] // 2].astype(float)
    centred = ordered - middle[:, None]
    sums = np.pad([centred, centred**2], ((0, 0), (0, 0), (1, 0))).cumsum(2)
    low, high = np.zeros(len(ordered), int), np.full(len(ordered), ordered.shape[1])
    changing = cells
    for _ in range(_MOST_ROUNDS):
        mean, square = (sums[:, cells, high] - sums[:, cells, low]) / (high - low)
        median = (centred[cells, (low + high - 1) // 2] + centred[cells, (low + high) // 2]) / 2
        sigma = np.sqrt((square - mean**2).clip(0))
        away, reach = centred[changing] - median[changing, None], _CLIP * sigma[changing, None]
        limits = np.array([(away < -reach).sum(1), (away <= reach).sum(1)])
        moved = (limits != [low[changing], high[changing]]).any(0) & (limits[1] > limits[0])
        if not len(changing := changing[moved]):
            break
        low[changing], high[changing] = limits[:, moved]
    return middle + np.where(abs(mean - median) < _CROWDED * sigma, 2.5 * median - 1.5 * mean, median)
