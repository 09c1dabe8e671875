"""Learning from the answers where the model's mistakes lie, and choosing questions that are not all alike."""

import numpy as np
from astropy.stats import binom_conf_interval
from scipy.special import expit, logit

from nova_engine.classification.features import squared_distances
from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.review.cases import Cases

MOST_ANSWERS = 400
"""Only the latest answers count, which keeps the ranking instant."""
_ALIKE = 6.0
"""Cases whose features lie within about this squared distance look alike."""
_SHARED, _BY_REASON, _BY_TREND, _BY_LOOK = 0.1, 1.2, 0.03, 1.5
"""The variance, in log odds, of what the first guess may have got wrong: about all the cases on one side of the
threshold, about those with one reason, in step with one feature, and about a group of look-alikes."""
_NEWTON_STEPS = 12
"""The search for the posterior's mode takes this many steps, each of which moves the log odds by 2 at most."""
_REPEAT_PENALTY = 0.2
"""Choosing a case takes this share off the worth of its twin, since one answer may settle both."""
_SUREST = 0.01
"""No first guess is nearer than this to 0 or 1, so that a few answers can overturn it."""


def chance_of_mistake(cases: Cases, answered: Cases, corrected: Mask) -> Floats:
    """Return the probability that the model is wrong about each case, given which of the `answered` it got wrong.

    The log odds are each case's first guess plus a Gaussian process over its features, at the mode of the posterior.
    So a correction raises its look-alikes, and confirmations lower theirs.
    """
    answered, corrected = answered[-MOST_ANSWERS:], corrected[-MOST_ANSWERS:]
    covariance, first_guess = _covariance(answered, answered).astype(float), _log_odds(answered)
    weights = np.zeros(len(answered))
    for _ in range(_NEWTON_STEPS):
        chance = expit(first_guess + covariance @ weights)
        curvature = np.eye(len(weights)) + (chance * (1 - chance))[:, None] * covariance
        step = np.linalg.solve(curvature, corrected - chance - weights)
        # A full step overshoots when a confident guess turns out wrong.
        weights += step / max(1.0, abs(covariance @ step).max(initial=0) / 2)
    return np.asarray(expit(_log_odds(cases) + _covariance(cases, answered) @ weights))


def spread_out(worth: Floats, features: Floats, count: int, penalty: float = _REPEAT_PENALTY) -> list[int]:
    """Return up to `count` rows, the worthiest first, lowering the worth of each chosen row's look-alikes."""
    worth, chosen = worth.astype(float), list[int]()
    for _ in range(min(count, len(worth))):
        chosen.append(row := int(worth.argmax()))
        worth *= 1 - penalty * likeness(features, features[[row]])[:, 0]
        worth[chosen] = -np.inf
    return chosen


def likeness(features: Floats, others: Floats) -> Floats:
    """Return how alike each row of features is to each row of `others`, from 0 to 1."""
    return np.exp(-squared_distances(features, others) / (2 * _ALIKE))


def precision_in_words(real: int, spurious: int) -> str:
    """State the precision that the audited answers show, with Wilson's 95% interval."""
    if not (count := real + spurious):
        return "Precision is not yet known: one case in ten is a random audit, which measures it."
    low, high = binom_conf_interval(real, count, 0.95, "wilson")
    return f"Precision {real / count:.0%} (95% interval {abs(low):.0%} to {high:.0%}), from {count} audited."


def _log_odds(cases: Cases) -> Floats:
    return np.asarray(logit(cases.chance.clip(_SUREST, 1 - _SUREST)))


def _covariance(cases: Cases, others: Cases) -> Floats:
    """Return the prior covariance of the log odds. It is zero between a detection and a possible miss."""
    same_side = cases.listed[:, None] == others.listed
    same_reason = (cases.reason[:, None] == others.reason).astype(np.float32)
    trend, look = cases.features @ others.features.T, likeness(cases.features, others.features)
    return np.asarray(same_side * (_SHARED + _BY_REASON * same_reason + _BY_TREND * trend + _BY_LOOK * look))
