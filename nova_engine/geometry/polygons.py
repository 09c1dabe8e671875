"""Outlines that the user draws, as rows of (x, y) corners."""

import numpy as np

from nova_engine.geometry.ellipses import Floats, Mask


def inside_polygon(outline: Floats, points: Floats) -> Mask:
    from skimage.measure import points_in_poly

    inside = ((points >= outline.min(0)) & (points <= outline.max(0))).all(1)
    inside[inside] = points_in_poly(points[inside], outline)
    return inside


def box_outline(corner: Floats, opposite: Floats) -> Floats:
    return np.array([corner, [opposite[0], corner[1]], opposite, [corner[0], opposite[1]]], float)
