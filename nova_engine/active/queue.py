"""Ranking the places in one image by how much a verdict there would tell."""

from dataclasses import dataclass

import numpy as np

from nova_engine.detector.encoding import reach
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.matching import inside_any

# On the scale of the model's doubt, which is 1 for a score at the threshold.
SEP_DISAGREES = 0.3


@dataclass(frozen=True)
class Case:
    priority: float
    x: float
    y: float
    score: float
    reason: str


def rank_cases(scored: Ellipses, threshold: float, candidates: Ellipses, labelled: Floats, count: int) -> list[Case]:
    """The `count` unlabelled places where the model is most in doubt, or most at odds with SEP."""
    unseen = candidates[~inside_any(scored.grown(2, 2), candidates.centres)]
    places = Ellipses.join([scored, Ellipses.of(unseen.x, unseen.y, score=0)])
    accepted = places.score >= threshold
    seen_by_sep = inside_any(reach(candidates), places.centres)
    doubt = np.interp(places.score, [0, threshold, 1], [0, 1, 0])
    priority = doubt + SEP_DISAGREES * (accepted != seen_by_sep)
    reasons = np.select(
        [accepted & ~seen_by_sep, ~accepted & seen_by_sep, accepted],
        ["detected, but SEP has nothing here", "possible miss: SEP has a candidate here", "detected"],
        "below the threshold",
    )
    answered = inside_any(Ellipses.circles(labelled, 3), places.centres)
    best = [row for row in np.argsort(-priority, kind="stable") if not answered[row]][:count]
    return [Case(priority[row], places.x[row], places.y[row], places.score[row], str(reasons[row])) for row in best]
