"""From clicks to ellipses: the mask round each click, and what is done where nothing was proposed."""

from dataclasses import replace

import numpy as np

from nova_engine.detector.encoding import CLICK_SCATTER, cores, reach
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
from nova_engine.geometry.matching import points_inside
from nova_engine.geometry.moments import adaptive_moments, matched_snr
from nova_engine.sparse_generation.staircase import merge_proposals

PROPOSAL_FLOOR, SURE_SCORE = 0.1, 0.5
PROPOSALS_PER_CLICK = 12
MEASURABLE_SNR = 8.0
DEFAULT_SIGMA = 1.5
"""For a click with no proposal, nothing to measure, and no other ellipse in its image to take a size from."""
_CLICKS_AT_ONCE = 200


def ellipses_from_clicks(clicks: Floats, proposals: Ellipses, significance: Floats) -> Ellipses:
    """Exactly one ellipse for each (x, y) click, in order. The score is the best proposal's, or 0 with none."""
    columns = Ellipses.circles(clicks, np.nan, score=0).columns
    rows, owner = _mask(clicks, proposals)
    for first in range(0, len(clicks), _CLICKS_AT_ONCE):
        batch = (owner >= first) & (owner < first + _CLICKS_AT_ONCE)
        if batch.any():
            served, group = np.unique(owner[batch], return_inverse=True)
            columns[:, served] = merge_proposals(proposals[rows[batch]], group).columns
    unsure = np.flatnonzero(columns[-1] < SURE_SCORE)
    measured, reliable = _measure(clicks[unsure], significance)
    columns[:-1, unsure[reliable]] = measured[reliable].columns[:-1]

    ellipses = Ellipses(*columns)
    sized = ~np.isnan(ellipses.a)
    sizes = ellipses.size[sized] if sized.any() else proposals.size
    average = np.median(sizes) if len(sizes) else DEFAULT_SIGMA
    return replace(ellipses, a=np.where(sized, ellipses.a, average), b=np.where(sized, ellipses.b, average))


def _mask(clicks: Floats, proposals: Ellipses) -> tuple[Integers, Integers]:
    """Step 3: the rows of the proposals that each click keeps, and that click, sorted by click.

    A proposal goes to the nearest click that reaches it. Of a click's proposals, those that disagree about the centre
    with the likeliest one belong to a neighbour, clicked or not, and are left out.
    """
    rows, owner, radius = points_inside(reach(proposals), clicks)
    order = np.lexsort((radius, rows))
    nearest = order[np.diff(rows[order], prepend=-1) != 0]
    rows, owner, radius = rows[nearest], owner[nearest], radius[nearest]
    order = np.lexsort((-proposals.score[rows] * np.exp(-2 * radius**2), owner))
    rows, owner = rows[order], owner[order]
    likeliest = np.searchsorted(owner, owner)
    agrees = np.hypot(*cores(proposals).along_axes(rows[likeliest], proposals.x[rows], proposals.y[rows])) <= 1
    kept = agrees & (np.arange(len(rows)) - likeliest < PROPOSALS_PER_CLICK)
    return rows[kept], owner[kept]


def _measure(clicks: Floats, significance: Floats) -> tuple[Ellipses, Integers]:
    """Adaptive moments, from the scale at which each click stands out most, and the rows where they can be trusted.

    On an instrument that the model does not know, its proposals are few and wrong, and so is their average size.
    """
    sigmas = np.geomspace(0.8, 12, 9)
    snr = np.array([matched_snr(significance, Ellipses.circles(clicks, sigma)) for sigma in sigmas])
    best = sigmas[snr.argmax(0)]
    measured = adaptive_moments(significance, Ellipses.circles(clicks, best))
    # A fit that has wandered off, or has grown past the scales tried, is of a neighbour or of the sky.
    stayed = np.hypot(*(measured.centres - clicks).T) < CLICK_SCATTER + 0.1 * measured.size
    return measured, np.flatnonzero((snr.max(0) > MEASURABLE_SNR) & stayed & (measured.a < sigmas[-1]))
