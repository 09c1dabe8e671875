"""A frame at other pixel scales: binned for what is too wide for the network, magnified for what is too close."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats
from nova_engine.imaging.arrays import Array, Arrays
from nova_engine.imaging.sky import Sky, measure_sky, significance

BINNING = 4
SMALLEST_SIDE = 24


@dataclass(frozen=True, eq=False)
class Pyramid:
    """Pixels, and their significance at each scale, worked out when first asked for."""

    pixels: Floats

    @cached_property
    def sky(self) -> Sky:
        return measure_sky(self.pixels)

    @property
    def significance(self) -> Floats:
        return self.sky.significance

    def significance_in(self, arrays: Arrays) -> Array:
        """Made there, unless it is known already. Only the host's copy is kept."""
        if "sky" in vars(self):
            return arrays.upload(self.significance)
        sky = measure_sky(self.pixels, arrays)
        vars(self)["sky"] = replace(sky, significance=arrays.download(sky.significance))
        return sky.significance

    @cached_property
    def binned(self) -> dict[int, Floats]:
        """By the side of a bin. Each has a sky of its own, since the finer one has taken in the widest sources."""
        levels, pixels, blank, factor = {}, self.pixels, self.significance, BINNING
        while min(pixels.shape) >= BINNING * SMALLEST_SIDE and factor <= BINNING**3:
            pixels = blank = _bin(pixels, blank, BINNING)
            levels[factor], factor = significance(pixels), factor * BINNING
        return levels

    @cached_property
    def halved(self) -> Floats:
        return significance(_bin(self.pixels, self.significance, 2))


def _bin(pixels: Floats, nan_where_blank: Floats, factor: int) -> Floats:
    """The mean of each square, or NaN if most of it is blank. Ragged last rows and columns are left out."""
    height, width = (side // factor for side in pixels.shape)
    binned = np.empty((height, width))

    def summed(values: Floats) -> Floats:
        rows = values.reshape(-1, factor, width * factor).sum(1, dtype=float)
        return sum((rows[:, shift::factor] for shift in range(1, factor)), rows[:, ::factor])

    for first in range(0, height, 64):
        part = slice(factor * first, factor * min(first + 64, height)), slice(factor * width)
        values, blank = pixels[part], np.isnan(nan_where_blank[part])
        count, values = (summed(~blank), np.where(blank, 0, values)) if blank.any() else (factor**2, values)
        binned[first : first + 64] = summed(values) / np.where(2 * count > factor**2, count, np.nan)
    return binned


def magnified(significance: Floats) -> Floats:
    """Twice as many pixels along each side."""
    larger: Floats = ndimage.zoom(np.nan_to_num(significance), 2, order=3, mode="reflect", grid_mode=True)
    larger[np.isnan(significance).repeat(2, 0).repeat(2, 1)] = np.nan
    return larger
