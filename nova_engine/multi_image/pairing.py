"""Pairing two lists of (x, y) points that should coincide."""

import numpy as np
from scipy.spatial import KDTree

from nova_engine.geometry.ellipses import Floats, Integers


def mutual_pairs(points: Floats, others: Floats, radius: float) -> Integers:
    """Return two rows of indices: the points and the others that are each other's nearest, within a radius."""
    ours, theirs = (np.flatnonzero(np.isfinite(each).all(axis=1)) for each in (points, others))
    if not len(ours) or not len(theirs):
        return np.empty((2, 0), int)
    points, others = points[ours], others[theirs]
    distance, nearest = KDTree(others).query(points)
    mutual = KDTree(points).query(others[nearest])[1] == np.arange(len(points))
    rows = np.flatnonzero(mutual & (distance <= radius))
    return np.array([ours[rows], theirs[nearest[rows]]])


def distance_to_nearest(points: Floats, others: Floats) -> Floats:
    """Return each point's distance to the nearest of the others, or infinity if there is none."""
    return KDTree(others[np.isfinite(others).all(axis=1)]).query(points)[0]


def commonest_offset(points: Floats, others: Floats, radius: float, largest: float = np.inf) -> Floats:
    """Return the offset, up to `largest`, that takes most points to within `radius` of one of the others."""
    near = KDTree(points).sparse_distance_matrix(KDTree(others), largest, output_type="ndarray")
    offsets = others[near["j"]] - points[near["i"]]
    if not len(offsets):
        return np.zeros(2)
    winner = offsets[KDTree(offsets).query_ball_point(offsets, radius, return_length=True).argmax()]
    return np.median(offsets[np.hypot(*(offsets - winner).T) <= radius], axis=0)
