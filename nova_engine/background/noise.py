"""The sky's noise in each cell: the clipped scatter of a mixed difference of four pixels, where those are darkest.

The difference cancels gradients, stripes and most of a nebula. For noise alone it is independent of the four pixels'
sum, so choosing by the sum avoids the stars of a crowded field without biasing an empty one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from nova_engine.background.arrays import Array, Arrays
from nova_engine.background.mesh import filled
from nova_engine.geometry.ellipses import Floats, Integers

NOISE_LAG = 2
"""Resampling correlates adjacent pixels, so noise is measured between pixels this far apart."""
_CLIP, _FEWEST_SAMPLES = 3.5, 100


@dataclass(frozen=True)
class Graininess:
    """How coarse the steps between a frame's values are, compared with its noise."""

    ties: float
    """The share of the differences that are zero."""
    step: float
    """The median of the differences that are not zero."""
    at_minimum: float
    """The share of the pixels that have the lowest value, as where a frame is clipped at zero."""

    @classmethod
    def of(cls, sample: Floats) -> Self:
        """Measure it on a grid of pixels, in which NaN marks the blank ones."""
        difference = _four_pixels(sample)[0]
        steps = difference[difference > 0]
        ties = (difference == 0).sum() / max(1, np.isfinite(difference).sum())
        known = sample[~np.isnan(sample)]
        at_minimum = np.mean(known == known.min()) if known.size else 0.0
        return cls(float(ties), float(np.median(steps)) if steps.size else 1.0, float(at_minimum))

    @property
    def has_floor(self) -> bool:
        """Whether the darkest pixels all have one value, and so show none of the noise."""
        return self.ties > 0.2 or self.at_minimum > 0.05

    @property
    def block(self) -> int:
        """The side of the squares of pixels whose means have a nearly Gaussian noise."""
        return 8 if self.ties > 0.3 else 4 if self.ties > 0.08 or self.has_floor else 1


def cell_variances(cells: Array, graininess: Graininess, arrays: Arrays) -> tuple[Floats, Integers]:
    """Return the variance of the noise in each cell, and the number of samples that it was measured on."""
    xp = arrays.xp
    grid = xp.asarray(cells[:, ::NOISE_LAG, ::NOISE_LAG], copy=True)
    difference, level = (xp.reshape(values, (cells.shape[0], -1)) for values in _four_pixels(grid))
    usable = arrays.download(xp.count_nonzero(~xp.isnan(level), axis=1)).astype(np.int64)
    darkest = np.maximum(usable // (1 if graininess.has_floor else 4), np.minimum(usable, _FEWEST_SAMPLES)) - 1
    ordered = xp.sort(xp.where(xp.isnan(level), np.inf, level), axis=1, stable=False)
    chosen = level <= xp.take_along_axis(ordered, arrays.upload(darkest.clip(0)[:, None]), axis=1)
    difference = xp.where(chosen, difference, 0.0)
    chosen = xp.astype(chosen, xp.float32)

    def mean(values: Array, weights: Array) -> Array:
        return xp.sum(values * weights, axis=1, keepdims=True) / (xp.sum(weights, axis=1, keepdims=True) + 1e-9)

    squares = difference * difference
    variance = mean(difference, chosen) ** 2 * (np.pi / 2)
    for _ in range(3):
        variance = mean(squares, chosen * xp.astype(squares <= _CLIP**2 * variance, xp.float32))
    return arrays.download(variance[:, 0]), usable


def noise_mesh(variance: Floats, usable: Integers, rows: int, graininess: Graininess) -> Floats:
    measured = (usable >= 0.2 * usable.max()) & (variance > 0)
    # Of sparse counts, clipping leaves only the zeros, so one count stands for the noise.
    if graininess.ties > 0.5 or not measured.any():
        return np.full((1, 1), graininess.step, np.float32)
    mesh = ndimage.median_filter(
        filled(np.sqrt(variance).reshape(rows, -1), measured.reshape(rows, -1)), 3, mode="nearest"
    )
    return np.maximum(mesh, 0.3 * np.median(mesh)).astype(np.float32)


def _four_pixels(grid: Array) -> tuple[Array, Array]:
    """Return the size of the mixed difference of each square of four pixels, and their sum."""
    rising = grid[..., :-1, :-1] + grid[..., 1:, 1:]
    falling = grid[..., :-1, 1:] + grid[..., 1:, :-1]
    return abs(rising - falling) / 2, rising + falling
