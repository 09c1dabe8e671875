"""Which ellipses and points stand for the same source."""

import numpy as np
from scipy.spatial import KDTree

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask


def points_inside(ellipses: Ellipses, points: Floats) -> tuple[Integers, Integers, Floats]:
    """Find each pair of an ellipse and a point inside it. Return their rows, and the point's radius in semi-axes."""
    tree, pairs = point_tree(points), [np.empty((2, 0), int)]
    # Ellipses of about one size share a search, which then gives its pairs as arrays.
    step = np.floor(2 * np.log2(ellipses.a + 1))
    for chosen in (np.flatnonzero(step == each) for each in np.unique(step[np.isfinite(step)])):
        near = point_tree(ellipses.centres[chosen]).sparse_distance_matrix(
            tree, ellipses.a[chosen].max(), output_type="ndarray"
        )
        pairs.append(np.array([chosen[near["i"]], near["j"]]))
    rows, found = np.concatenate(pairs, axis=1)
    radius = np.hypot(*ellipses.along_axes(rows, *points[found].T))
    inside = radius <= 1
    return rows[inside], found[inside], radius[inside]


def point_tree(points: Floats) -> KDTree:
    """Return a tree that is quick to build, for points that are searched only once."""
    return KDTree(points, balanced_tree=False, compact_nodes=False)


def inside_any(ellipses: Ellipses, points: Floats) -> Mask:
    return np.isin(np.arange(len(points)), points_inside(ellipses, points)[1])


def pair_up(ellipses: Ellipses, points: Floats) -> Integers:
    """Pair points one to one with ellipses that hold them, closest first. Return each point's ellipse, or -1."""
    rows, found, _ = points_inside(ellipses, points)
    order = np.lexsort((found, rows, np.hypot(*(ellipses.centres[rows] - points[found]).T)))
    partner, taken = np.full(len(points), -1), set()
    for row, point in zip(rows[order].tolist(), found[order].tolist(), strict=True):
        if partner[point] < 0 and row not in taken:
            partner[point] = row
            taken.add(row)
    return partner


def unpaired(ellipses: Ellipses, points: Floats) -> tuple[Mask, Mask]:
    """Return which ellipses and which points `pair_up` leaves without a partner."""
    partners = pair_up(ellipses, points)
    return ~np.isin(np.arange(len(ellipses)), partners), partners < 0


def strongest(ellipses: Ellipses, strength: Floats) -> Mask:
    """Return which ellipses are no duplicate of a stronger one. Duplicates hold each other's centres."""
    rows, others, _ = points_inside(ellipses, ellipses.centres)
    mutual = np.hypot(*ellipses.along_axes(others, ellipses.x[rows], ellipses.y[rows])) <= 1
    rank = np.argsort(np.argsort(strength, kind="stable"))
    weaker = rows[mutual & (rank[rows] < rank[others])]
    return ~np.isin(np.arange(len(ellipses)), weaker)
