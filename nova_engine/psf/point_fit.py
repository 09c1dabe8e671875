"""The compiled fit of point sources to a stack of cutouts."""

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Floats, Integers
from nova_engine.psf.stamps import evaluate_stamp

_LONGEST_STEP = 0.15
"""As a share of the fitted radius. The model is linear in a step no longer than this."""


@njit(cache=True, nogil=True, fastmath=True)
def fit_points(
    residual: Floats,
    weights: tuple[Floats, Floats],
    tables: Floats,
    oversampling: int,
    fitted: int,
    sources: Floats,
    owner: Integers,
    radii: Integers,
    sweeps: int,
) -> None:
    """Subtract the sources out to `radii`, then improve each one's flux and position in turn, on its inner pixels.

    `sources` holds rows of x, y and flux, and `owner` says which cutout each is on. There is one table for each cutout,
    or one for all. The stars, which come first, take the first of the weights. Their neighbours take the second, which
    must not discount a new one's own pixels as outliers.
    """
    side, one = residual.shape[1], np.ones(1)
    for sweep in range(sweeps + 1):
        for row in range(len(sources)):
            x, y, flux, cutout = sources[row, 0], sources[row, 1], sources[row, 2], owner[row]
            weight = weights[0] if row < len(residual) else weights[1]
            radius = fitted if sweep else radii[row]
            left, right = max(round(x) - radius, 0), min(round(x) + radius + 1, side)
            bottom, top = max(round(y) - radius, 0), min(round(y) + radius + 1, side)
            if left >= right or bottom >= top:
                continue
            stamp = np.empty((3, top - bottom, right - left))
            evaluate_stamp(tables[cutout % len(tables)], oversampling, one, x - left, y - bottom, stamp)
            for plane in range(3 if sweep else 1):
                step = flux
                if sweep:
                    along = norm = 1e-30
                    for j in range(bottom, top):
                        for i in range(left, right):
                            weighted = weight[cutout, j, i] * stamp[plane, j - bottom, i - left]
                            along += weighted * residual[cutout, j, i]
                            norm += weighted * stamp[plane, j - bottom, i - left]
                    # The step is held to what keeps the model linear, and the flux positive.
                    limit = _LONGEST_STEP * fitted * sources[row, 2] if plane else 1e30
                    step = min(max(along / norm, -limit if plane else -flux), limit)
                    if plane == 0:
                        sources[row, 2] += step
                    elif sources[row, 2] > 0:
                        sources[row, plane - 1] += step / sources[row, 2]
                for j in range(bottom, top):
                    for i in range(left, right):
                        residual[cutout, j, i] -= step * stamp[plane, j - bottom, i - left]
