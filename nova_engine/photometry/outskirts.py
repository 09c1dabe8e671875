"""The light of galaxies beyond the windows that they are fitted on.

It is lost in the noise of any one pixel, but the sky's estimate would take it in, and the galaxies would then come out
too faint. It is smooth, so it is drawn on the sky's own cells.
"""

import math

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Floats
from nova_engine.photometry.rendering import FLUX, Optics, X, Y, sersic_components, shape_moments
from nova_engine.photometry.solver import Models

_REACH = 3.0
"""How far each of a profile's Gaussians is drawn, in its sigmas."""
_FAINTEST = 1e-3
"""A Gaussian is left out if its peak is under this many of the patch's units, which are about the sky's noise."""


@njit(cache=True, nogil=True, fastmath=True)
def add_outskirts(cells: Floats, corner: tuple[int, int], side: int, optics: Optics, models: Models) -> None:
    """Add the mean light that galaxies have outside their windows to square cells, which start at a pixel (x, y)."""
    blur = optics.psf_moments[1]  # So far out, the middle one of the PSF's three Gaussians stands for them all.
    for galaxy in np.flatnonzero(models.is_galaxy):
        parameters, (left, right, bottom, top) = models.parameters[galaxy], models.windows[galaxy]
        shape, x, y = shape_moments(parameters), parameters[X] - corner[0], parameters[Y] - corner[1]
        for variance, share, _ in sersic_components(optics.sersic_shares, parameters, 0.0):
            xx, yy, xy = blur[0] + variance * shape[0], blur[1] + variance * shape[1], blur[2] + variance * shape[2]
            determinant = xx * yy - xy * xy
            peak = parameters[FLUX] * share / (2 * math.pi * math.sqrt(determinant))
            rows = _cells_near(y, _REACH * math.sqrt(yy), side, len(cells))
            columns = _cells_near(x, _REACH * math.sqrt(xx), side, cells.shape[1])
            for row in range(rows[0], rows[1] if peak > _FAINTEST else 0):
                dy, rows_inside = (row + 0.5) * side - 0.5 - y, _overlap(corner[1] + row * side, side, bottom, top)
                for column in range(columns[0], columns[1]):
                    outside = 1 - rows_inside * _overlap(corner[0] + column * side, side, left, right)
                    dx = (column + 0.5) * side - 0.5 - x
                    # The galaxy's own cell is left to its neighbours, whose light there is a sky to it.
                    if outside > 0 and max(abs(dx), abs(dy)) > side / 2 + 1:
                        squared_radius = (yy * dx * dx + xx * dy * dy - 2 * xy * dx * dy) / determinant
                        cells[row, column] += outside * peak * math.exp(-squared_radius / 2)


@njit(cache=True, nogil=True)
def _cells_near(place: float, reach: float, side: int, count: int) -> tuple[int, int]:
    return max(int((place - reach) // side), 0), min(int((place + reach) // side) + 1, count)


@njit(cache=True, nogil=True)
def _overlap(start: int, side: int, low: int, high: int) -> float:
    """Return the share of a cell's side that lies between two pixel edges."""
    return max(min(start + side, high) - max(start, low), 0) / side
