"""Choosing among the cases of a whole project, and the precision that the audited answers show."""

import numpy as np
from astropy.stats import binom_conf_interval
from numpy.random import Generator

from nova_engine.geometry.ellipses import Floats
from nova_engine.review.cases import Cases

AUDIT_EVERY = 10
"""One place in this many is a detection drawn at random."""


def spread_out(cases: Cases, answered_looks: Floats, count: int, rng: Generator) -> list[int]:
    """Rows in the order of asking. Each is drawn by its priority, times its distance from all that came before.

    Drawing, as in k-means++ seeding, lets a common kind of mistake come up more often than a freak.
    """
    distance = np.ones(len(cases.priority))
    for looks in answered_looks[-300:]:
        distance = np.minimum(distance, np.linalg.norm(cases.looks - looks, axis=1))
    chosen: list[int] = []
    weight = cases.priority + 1e-9
    while len(chosen) < min(count, len(weight)):
        chances = weight * (distance + 1e-6)
        chosen.append(row := int(rng.choice(len(weight), p=chances / chances.sum())))
        distance = np.minimum(distance, np.linalg.norm(cases.looks - cases.looks[row], axis=1))
        weight[row] = 0
    return chosen


def precision_in_words(real: int, spurious: int) -> str:
    """With Wilson's 95% interval."""
    if not (count := real + spurious):
        return "Precision is not yet known: one case in ten is a random audit, which measures it."
    low, high = binom_conf_interval(real, count, 0.95, "wilson")
    return f"Precision {real / count:.0%} (95% interval {abs(low):.0%} to {high:.0%}), from {count} audited."
