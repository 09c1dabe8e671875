"""A frame at other pixel scales: binned for what is too wide for the network, magnified for what is too close."""

import numpy as np
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats

BINNING = 4
SMALLEST_SIDE = 24


def bin_pixels(pixels: Floats, nan_where_blank: Floats, factor: int) -> Floats:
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


def magnified(snr_image: Floats) -> Floats:
    """Twice as many pixels along each side."""
    larger: Floats = ndimage.zoom(np.nan_to_num(snr_image), 2, order=3, mode="reflect", grid_mode=True)
    larger[np.isnan(snr_image).repeat(2, 0).repeat(2, 1)] = np.nan
    return larger
