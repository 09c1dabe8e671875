"""Which of many sources to outline, and which to show as a dot, so that none looks missed."""

import numpy as np

from nova_engine.geometry.ellipses import Floats, Integers

MOST_OUTLINES, MOST_DOTS = 2000, 20_000
"""More than these would slow a pan below about ten frames a second without a graphics card."""
CROWD_CELL, CROWD = 32, 6
"""More than `CROWD` outlines in a square of `CROWD_CELL` screen pixels hide the sky between them."""
LARGE = 7.0
"""An outline of a larger radius, in screen pixels, leaves its source clear even in a crowd."""
CROWD_RADII, LARGE_RADII = 6, 2
"""Where the usual outline is wide, the square and a large outline are instead these multiples of its radius."""
FEW = 150
"""So few sources are all outlined, so that zooming in always brings a source's ellipse."""
DOT_CELL = 3
"""Dots closer than this many screen pixels cannot be told apart."""
_COARSER = 1.25


def outlines_and_dots(places: Floats, brightness: Floats, radii: Floats) -> tuple[Integers, Integers]:
    """Return the rows to outline and the rows to draw as dots, from (x, y) places and radii in screen pixels.

    In a crowd only the brightest source and the large ones are outlined. Sources too close to tell apart share a dot.
    """
    if len(places) <= FEW:
        return np.arange(len(places)), np.empty(0, int)
    order = np.argsort(-np.nan_to_num(brightness, nan=-np.inf))
    places = places[order]
    usual = float(np.median(radii))
    cells = _cells(places, max(CROWD_CELL, CROWD_RADII * usual))
    outlined = (np.bincount(cells)[cells] <= CROWD) | (radii[order] > max(LARGE, LARGE_RADII * usual))
    outlined[_first_in_each(cells)] = True
    outlined &= np.cumsum(outlined) <= MOST_OUTLINES
    rest, side = np.flatnonzero(~outlined), float(DOT_CELL)
    while len(dots := _first_in_each(_cells(places[rest], side))) > MOST_DOTS:
        side *= _COARSER
    return order[outlined], order[rest[dots]]


def _cells(places: Floats, side: float) -> Integers:
    if not len(places):
        return np.empty(0, int)
    x, y = np.floor(places.T / side).astype(int)
    return (y - y.min()) * (np.ptp(x) + 1) + x - x.min()


def _first_in_each(cells: Integers) -> Integers:
    first = np.full(cells.max(initial=0) + 1, len(cells))
    np.minimum.at(first, cells, np.arange(len(cells)))
    return first[first < len(cells)]
