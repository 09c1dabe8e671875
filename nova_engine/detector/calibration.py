"""From a pixel's confidence to the probability that a detection is real.

The two differ. A faint or wide source spreads its confidence over more pixels than its core, and the network sees too
little of a frame to know how rare sources are in it.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from nova_engine.geometry.density import Density
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.settings import Settings

SURE, DENSITY_CELL = 0.8, 192


class Calibration(Settings):
    weights: tuple[float, float, float, float]
    """Of a logistic regression on `features`."""

    def apply(self, found: Ellipses, shape: tuple[int, ...]) -> Ellipses:
        return replace(found, score=special.expit(features(found, shape) @ self.weights))


def features(found: Ellipses, shape: tuple[int, ...]) -> Floats:
    """For each detection: one, its log odds, its log size, and the log of the sure detections in an area of its own."""
    density = Density.of(found[found.score > SURE].centres, shape, DENSITY_CELL, prior=1.0).at(found.centres)
    odds = special.logit(found.score.clip(1e-6, 1 - 1e-9))
    size = found.size.clip(0.7, 6)
    return np.column_stack([np.ones(len(found)), odds, np.log(size), np.log((density * size**2).clip(1e-4, 1e-2))])
