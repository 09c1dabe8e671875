"""Compiled adaptive moments of one source, of any width and shape."""

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Floats

_MOST_ITERATIONS, _TOLERANCE = 40, 0.005
_REACH = 3.5
"""In sigmas of the weight, beyond which it is under 0.3%."""
_LONGEST_SIGMA = 60.0
"""What is longer is a satellite's trail or a bad column."""
_MOST_BLANK = 0.04
"""The share of the weight that may fall on blank pixels. A blank at a star's peak takes more."""


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc", "afn"})
def fit_gaussian(image: Floats, source: Floats, sky: float, blur: float, widest: float, recentre: bool) -> float:
    """Match a Gaussian weight to one source, in place, and return its S/N in unit white noise.

    `source` holds x, y and the moments xx, yy and xy. The weight is kept wider than the source by the variance
    `blur`, so that it cannot collapse on an undersampled star. The S/N is 0 if the iteration fails, or if the
    weight's minor axis passes `widest`.
    """
    x, y, wxx, wyy, wxy = source[0], source[1], source[2] + blur, source[3] + blur, source[4]
    for _ in range(_MOST_ITERATIONS):
        area = wxx * wyy - wxy**2
        spread = np.sqrt((wxx - wyy) ** 2 / 4 + wxy**2)
        if not (0 < (wxx + wyy) / 2 - spread < widest**2 and (wxx + wyy) / 2 + spread < _LONGEST_SIGMA**2):
            return 0.0
        total = mx = my = xx = yy = xy = squares = blank = 0.0
        for row in range(int(np.ceil(y - _REACH * wyy**0.5)), int(np.floor(y + _REACH * wyy**0.5)) + 1):
            dy = row - y
            middle, half = x + dy * wxy / wyy, np.sqrt(max(_REACH**2 - dy**2 / wyy, 0.0) * area / wyy)
            for column in range(int(np.ceil(middle - half)), int(np.floor(middle + half)) + 1):
                dx = column - x
                weight = np.exp((2 * wxy * dx * dy - wyy * dx**2 - wxx * dy**2) / (2 * area))
                if 0 <= row < image.shape[0] and 0 <= column < image.shape[1] and np.isfinite(image[row, column]):
                    light = weight * (image[row, column] - sky)
                    total, mx, my, squares = total + light, mx + light * dx, my + light * dy, squares + weight**2
                    xx, yy, xy = xx + light * dx**2, yy + light * dy**2, xy + light * dx * dy
                else:
                    blank += weight
        if total <= 0:
            return 0.0
        mx, my = (mx / total, my / total) if recentre else (0.0, 0.0)
        xx, yy, xy = xx / total - mx**2, yy / total - my**2, xy / total - mx * my
        # A matched weight halves the offset and the second moments.
        change = abs(2 * xx + blur - wxx) / wxx + abs(2 * yy + blur - wyy) / wyy + mx**2 / wxx + my**2 / wyy
        if change < _TOLERANCE:
            # The inverse moments of a product of Gaussians add up, so the weight's can be taken off.
            seen = max(xx * yy - xy**2, 1e-12)
            ixx, iyy, ixy = yy / seen - wyy / area, xx / seen - wxx / area, wxy / area - xy / seen
            own = ixx * iyy - ixy**2
            if own <= 0 or ixx <= 0 or blank > _MOST_BLANK * 2 * np.pi * area**0.5:
                return 0.0
            source[0], source[1] = x + 2 * mx, y + 2 * my
            source[2], source[3], source[4] = iyy / own, ixx / own, -ixy / own
            return float(total / np.sqrt(squares))
        x, y, wxx, wyy, wxy = x + 1.5 * mx, y + 1.5 * my, 2 * xx + blur, 2 * yy + blur, 2 * xy
    return 0.0
