"""Confidence-guided pseudo-supervision (Nova Teacher, Eq. 6-7)."""

from dataclasses import replace

import numpy as np

from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Floats
from nova_engine.geometry.footprints import footprints
from nova_engine.sources import Sources

TAU, TAU_LOW = 0.5, 0.15


def stratify(scored: Sources, tau: float = TAU, tau_low: float = TAU_LOW) -> tuple[Sources, Sources, Sources]:
    """Eq. 6: the high-confidence pseudo-labels, the doubtful ones, and the low-confidence ones."""
    high, low = scored.confidence > tau, scored.confidence < min(tau_low, tau)
    return scored[high], scored[~high & ~low], scored[low]


def signed_heatmap(scored: Sources, shape: tuple[int, ...]) -> Floats:
    """Eq. 7: the confidence inside each high pseudo-label, minus the confidence inside each low one, else zero."""
    heatmap = np.zeros(shape, np.float32)
    high, _, low = stratify(replace(scored, confidence=scored.score))
    for sign, labels in ((-1, low), (1, high)):
        inside = footprints(labels.grown(DRAWN_SIGMAS), shape).exclusive()
        heatmap[inside.y, inside.x] = sign * labels.confidence[inside.row]
    return heatmap
