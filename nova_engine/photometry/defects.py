"""Finding hot pixels and cosmic rays in the residual of a fit, so that they spoil no flux."""

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Floats, Mask

NARROWEST_PSF = 0.75
"""In pixels. Where the PSF's sigma is smaller, a star that the model lacks cannot be told from a hot pixel."""
_SIGMAS, _MODEL_ERROR = 5.0, 0.3
"""A defect stands this many sigmas above the model, whose own error may be this share of its light."""
_SHARPEST_STAR = 0.2
"""The least share of a star's peak in the pixels to either side of it. It is 0.4 for the narrowest PSF."""
_HALO_SIGMAS = 2.5
"""The pixels beside a defect belong to it if they stand this high."""


@njit(cache=True, nogil=True)
def find_defects(light: Floats, model: Floats, variance: Floats, count: float) -> Mask:
    """Return the pixels that stand far above the model, and are sharper along some line than any star.

    `count` is the step between the pixels' values where they are few photons, and otherwise 0.
    """

    def exceeds(y: int, x: int, sigmas: float) -> bool:
        excess = light[y, x] - model[y, x] - sigmas * count
        return excess > 0 and excess**2 > sigmas**2 * variance[y, x] + (_MODEL_ERROR * model[y, x]) ** 2

    defects = np.zeros(light.shape, np.bool_)
    for y in range(1, light.shape[0] - 1):
        for x in range(1, light.shape[1] - 1):
            excess = light[y, x] - model[y, x]
            if excess * abs(excess) > _SIGMAS**2 * variance[y, x] > 0 and exceeds(y, x, _SIGMAS):
                beside = np.inf
                for dy, dx in ((0, 1), (1, 0)):
                    if variance[y - dy, x - dx] > 0 and variance[y + dy, x + dx] > 0:
                        before, after = light[y - dy, x - dx], light[y + dy, x + dx]
                        beside = min(beside, (before + after - model[y - dy, x - dx] - model[y + dy, x + dx]) / 2)
                # The noise of the two pixels beside it must not make a faint star look sharp.
                if beside + np.sqrt(variance[y, x]) < _SHARPEST_STAR * excess:
                    for row in range(y - 1, y + 2):
                        for column in range(x - 1, x + 2):
                            defects[row, column] |= exceeds(row, column, _HALO_SIGMAS)
    return defects
