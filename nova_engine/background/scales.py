"""A frame at other pixel scales: binned for what is too wide for the network, magnified for what is too close."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats

BINNING = 4
SMALLEST_SIDE = 24
_QUARTER_BACK = np.array([1, 121, 235, 27, 0]) / 384
"""The weights of a cubic B-spline at a quarter of a pixel before a pixel's centre."""


def bin_pixels(pixels: Floats, nan_where_blank: Floats, factor: int, dtype: DTypeLike = float) -> Floats:
    """Average squares of pixels, giving NaN where most are blank. Rows and columns that are left over are dropped."""
    height, width = (side // factor for side in pixels.shape)
    binned = np.empty((height, width), dtype)

    def summed(values: Floats) -> Floats:
        rows = values.reshape(-1, factor, width * factor).sum(1, dtype=float)
        return sum((rows[:, shift::factor] for shift in range(1, factor)), rows[:, ::factor])

    step = max(1, 256 // factor)
    for first in range(0, height, step):
        part = slice(factor * first, factor * min(first + step, height)), slice(factor * width)
        values, blank = pixels[part], np.isnan(nan_where_blank[part])
        count, values = (summed(~blank), np.where(blank, 0, values)) if blank.any() else (factor**2, values)
        binned[first : first + step] = summed(values) / np.where(2 * count > factor**2, count, np.nan)
    return binned


def magnified(snr_image: Floats) -> Floats:
    """Return the image with twice as many pixels along each side, interpolated by a cubic spline."""
    larger = np.nan_to_num(snr_image)
    for axis in (1, 0):  # One axis at a time is several times as fast as `ndimage.zoom`.
        spline = ndimage.spline_filter1d(larger, 3, axis, np.float32, "reflect")
        halves = [ndimage.correlate1d(spline, weights, axis) for weights in (_QUARTER_BACK, _QUARTER_BACK[::-1])]
        larger = np.stack(halves, axis + 1).reshape(-1, 2 * snr_image.shape[1])
    if (blank := np.isnan(snr_image)).any():
        larger[blank.repeat(2, 0).repeat(2, 1)] = np.nan
    return larger
