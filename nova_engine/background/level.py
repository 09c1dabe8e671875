"""The sky's level in each cell, by SExtractor's estimate of the mode."""

import numpy as np
from scipy import ndimage

from nova_engine.background.arrays import HOST, Array, Arrays
from nova_engine.background.mesh import cell_side, cells_of, filled, interpolated
from nova_engine.geometry.ellipses import Floats, Integers

_CLIP, _MOST_ROUNDS, _CROWDED = 3.0, 40, 0.3


def cell_levels(cells: Array, arrays: Arrays, block: int = 1) -> tuple[Floats, Integers]:
    """Return the level of each cell, and how many values it was measured on.

    With few counts in a pixel the mode lies far below the mean, so the pixels are first averaged in `block` squares.
    """
    xp = arrays.xp
    if (block := min(block, *cells.shape[1:])) > 1:
        cells = _block_means(cells, block, arrays)
    values = xp.reshape(cells, (cells.shape[0], -1))
    counts = values.shape[1] - arrays.download(xp.count_nonzero(xp.isnan(values), axis=1)).astype(int)
    count = -(-values.shape[1] // (4 if block == 1 else 1))  # Every fourth pixel in order of value says as much as all.
    places = (counts[:, None] * ((np.arange(count) + 0.5) / count)).astype(np.int64)
    ordered = xp.sort(xp.where(xp.isnan(values), np.inf, values), axis=1, stable=False)
    quantiles = arrays.download(xp.take_along_axis(ordered, arrays.upload(places), axis=1))
    return _mode(np.where(counts[:, None] > 0, quantiles, 0)), counts


def _block_means(cells: Array, block: int, arrays: Arrays) -> Array:
    xp = arrays.xp
    rows, columns = (side // block for side in cells.shape[1:])
    blocks = xp.reshape(cells[:, : rows * block, : columns * block], (-1, rows, block, columns, block))
    known = xp.sum(xp.astype(~xp.isnan(blocks), xp.float32), axis=(2, 4))
    return xp.sum(xp.where(xp.isnan(blocks), 0.0, blocks), axis=(2, 4)) / xp.where(known > 0, known, np.nan)


def level_mesh(levels: Floats, counts: Integers, rows: int) -> Floats:
    mesh = filled(levels.reshape(rows, -1), counts.reshape(rows, -1) >= 0.5 * counts.max())
    # Along an edge the median runs along it, and a corner is left as it is, so that a gradient stays straight.
    smooth = ndimage.median_filter(mesh, 3)
    smooth[[0, -1]] = ndimage.median_filter(mesh[[0, -1]], (1, 3), mode="nearest")
    smooth[:, [0, -1]] = ndimage.median_filter(mesh[:, [0, -1]], (3, 1), mode="nearest")
    return smooth.astype(np.float32)


def local_level(image: Floats, side: int) -> Floats:
    """Return the sky's level at each pixel of an image that is NaN where blank, from cells of about this side."""
    cell = [cell_side(length, side) for length in image.shape]
    mesh = level_mesh(*cell_levels(cells_of(image, cell[0], cell[1], HOST), HOST), -(-len(image) // cell[0]))
    return interpolated(mesh, image.shape, (slice(None), slice(None)))


def _mode(ordered: Floats) -> Floats:
    """Clip round the median until nothing changes. Where what is left is still skewed, the median is the safer."""
    cells = np.arange(len(ordered))
    middle = ordered[:, ordered.shape[1] // 2].astype(float)
    centred = ordered - middle[:, None].astype(np.float32)
    sums = np.zeros((2, len(ordered), ordered.shape[1] + 1))
    np.cumsum([centred, centred**2], axis=2, dtype=float, out=sums[..., 1:])
    low = np.zeros(len(ordered), int)
    high = np.full(len(ordered), ordered.shape[1])
    changing = cells
    for _ in range(_MOST_ROUNDS):
        mean, square = (sums[:, cells, high] - sums[:, cells, low]) / (high - low)
        # The mean of the middle third stands for the median, which on integer pixels would jump by whole counts.
        third = (high - low) // 3
        median = (sums[0, cells, high - third] - sums[0, cells, low + third]) / (high - low - 2 * third)
        sigma = np.sqrt((square - mean**2).clip(0))
        values = centred[changing]
        (lowest, highest) = (median + np.outer([-_CLIP, _CLIP], sigma))[:, changing, None]
        limits = np.count_nonzero([values < np.float32(lowest), values <= np.float32(highest)], axis=2)
        moved = (limits != [low[changing], high[changing]]).any(0) & (limits[1] > limits[0])
        if not len(changing := changing[moved]):
            break
        low[changing], high[changing] = limits[:, moved]
    return middle + np.where(abs(mean - median) < _CROWDED * sigma, 2.5 * median - 1.5 * mean, median)
