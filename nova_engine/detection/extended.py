"""Joining the sources of a binned frame with the finer ones, so that a galaxy of any size is one ellipse."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from nova_engine.detection.parents import Host
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats, Integers
from nova_engine.geometry.matching import pair_up
from nova_engine.geometry.moments import adaptive_moments, surroundings
from nova_engine.network.encoding import CLICK_SCATTER
from nova_engine.sources import Sources

GIANT_SIGMA = 2.0
"""In binned pixels. Anything narrower is measured better at the finer scale."""
LIKELY, CERTAIN, DETECTED = 0.7, 0.98, 0.5
KNOT_DISCOUNT = 0.3
"""What is left of a knot's score: under any usual threshold, and still there for whoever lowers it."""
_CENTRE_SIGMAS = 0.2


def giants_among(found: Sources, binned: Floats) -> Sources:
    """Those that are wide even when binned. Unless the network is certain, the light must peak there too."""
    wide = found[(found.size >= GIANT_SIGMA) & (found.confidence > LIKELY)]
    binned = ndimage.grey_opening(np.nan_to_num(binned), 4) if len(wide) else binned  # Takes off the stars.
    measured = adaptive_moments(binned, wide, surroundings(binned, wide, 3)[0], sigmas=3.5)
    is_peak = (np.hypot(*(measured.centres - wide.centres).T) < 0.4 * wide.size) & (
        abs(np.log(measured.size / wide.size)) < 0.4
    )
    wide = replace(wide, score=wide.confidence)
    return wide[is_peak | (wide.confidence > CERTAIN)]


def with_giants(found: Sources, giants: Sources, image: Exposure) -> Sources:
    """A giant takes the place of the finer detections of its centre. Its knots lose most of their score."""
    score = found.score.copy()
    real = np.zeros(len(giants), bool)
    replaced = np.zeros(len(found), bool)
    for row in range(len(giants)):
        host = Host.of(giants[[row]], image)
        members = np.flatnonzero(
            (abs(found.x - giants.x[row]) < host.reach) & (abs(found.y - giants.y[row]) < host.reach)
        )
        # Its nucleus; or a wide detection near it, which is the same light seen through too small a window.
        central = host.sigmas(found[members]) < np.where(
            found.size[members] > 0.4 * giants.size[row], 1, _CENTRE_SIGMAS
        )
        others = members[~central & (found.score[members] > DETECTED)]
        if not host.is_made_of(found[others]):
            real[row], replaced[members[central]] = True, True
            knots = others[host.knots(found[others])]
            score[knots] = KNOT_DISCOUNT * found.score[knots]
    return Sources.join([replace(found, score=score)[~replaced], giants[real]])


def giant_at(giants: Sources, points: Floats) -> Integers:
    """For each (x, y) point, the row of the giant on whose centre it lies, or -1."""
    return pair_up(giants.grown(_CENTRE_SIGMAS, CLICK_SCATTER), points)
