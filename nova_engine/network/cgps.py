"""Confidence-guided pseudo-supervision (Nova Teacher, Eq. 6-7)."""

from dataclasses import replace

import numpy as np

from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Floats
from nova_engine.geometry.footprints import footprints
from nova_engine.sources import Sources

TAU, TAU_LOW = 0.5, 0.15


def stratify(scored: Sources, tau: float = TAU, tau_low: float = TAU_LOW) -> tuple[Sources, Sources, Sources]:
    """Split pseudo-labels into those of high, doubtful and low confidence (Eq. 6)."""
    high, low = scored.confidence > tau, scored.confidence < min(tau_low, tau)
    return scored[high], scored[~high & ~low], scored[low]


def signed_heatmap(scored: Sources, shape: tuple[int, ...]) -> Floats:
    """Paint each high pseudo-label with its score, and each low one with minus its score (Eq. 7)."""
    heatmap = np.zeros(shape, np.float32)
    high, _, low = stratify(replace(scored, confidence=scored.score))
    for sign, labels in ((-1, low), (1, high)):
        inside = footprints(labels.grown(DRAWN_SIGMAS), shape).exclusive()
        heatmap[inside.y, inside.x] = sign * labels.confidence[inside.row]
    return heatmap
