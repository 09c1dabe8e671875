"""Steps 1, 2 and 4 of the paper: staircases of the proposals, their sum, and function f on its marginals."""

from functools import cache

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers

INNER_STEP, OUTER_STEP = 0.8, 0.4
TRIM = 0.1
"""R: the share of the mass that f cuts from each end of a marginal."""
# Each click has its own grid, scaled to its proposals: the paper's 2 px cells are wider than a star.
_CELLS = 49
_AXIS = np.linspace(-1, 1, _CELLS)
_GRID = (_AXIS + 1j * _AXIS[:, None]).ravel()


def staircase(radius: Floats) -> Floats:
    """1 at the centre, one step out to three quarters of the radius, and a lower step to the outline."""
    return np.select([radius <= 0.1, radius <= 0.75, radius <= 1], [1, INNER_STEP, OUTER_STEP])


def merge_proposals(proposals: Ellipses, group: Integers) -> Ellipses:
    """One ellipse for each group. `group` is sorted, and counts up from 0 with no gaps."""
    merged = _trimmed_extent(proposals, group)
    return merged.grown(1 / _trimmed_unit_circle())


def _trimmed_extent(proposals: Ellipses, group: Integers) -> Ellipses:
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    centres = proposals.x + 1j * proposals.y
    middle = np.add.reduceat(centres * proposals.score, starts) / np.add.reduceat(proposals.score, starts)
    extent = np.maximum.reduceat(abs(centres - middle[group]) + proposals.a, starts)
    cells = middle[:, None] + extent[:, None] * _GRID
    rows = np.arange(len(proposals))[:, None]
    radius = np.hypot(*proposals.along_axes(rows, cells.real[group], cells.imag[group]))
    mass = np.add.reduceat(staircase(radius) * proposals.score[:, None], starts) + 1e-12
    mass /= mass.sum(1, keepdims=True)

    centroid = (mass * cells).sum(1)
    offsets = cells - centroid[:, None]
    theta = np.angle((mass * offsets**2).sum(1)) / 2
    along = offsets * np.exp(-1j * theta)[:, None]
    a, b = (_half_width(axis / extent[:, None], mass) * extent for axis in (along.real, along.imag))
    return Ellipses.of(centroid.real, centroid.imag, a, b, theta, np.maximum.reduceat(proposals.score, starts))


def _half_width(position: Floats, mass: Floats) -> Floats:
    """Function f: half of what is left of a marginal when `TRIM` of its mass is cut from each end."""
    # A cell is a square, not a point: spreading it keeps the marginal smooth when the grid lines up with the axis.
    position = position + (np.arange(position.shape[1]) * 0.618 % 1 - 0.5) * (_AXIS[1] - _AXIS[0])
    low, high = np.quantile(position, [TRIM, 1 - TRIM], axis=1, weights=mass, method="inverted_cdf")
    return (high - low) / 2


@cache
def _trimmed_unit_circle() -> float:
    """How much trimming shrinks a lone proposal, which should come back as it is."""
    return float(_trimmed_extent(Ellipses.of(0, 0), np.array([0])).size[0])
