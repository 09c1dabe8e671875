"""From a pixel's confidence to the probability that a detection is real.

The network sees too little of a frame to know how rare its sources are, or always how wide its stars are.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from nova_engine.geometry.density import Density
from nova_engine.geometry.ellipses import Floats
from nova_engine.settings import Settings
from nova_engine.sources import Sources

SURE, DENSITY_CELL = 0.9, 192
UNCHANGED = (0.0, 1.0, 0.0, 0.0, 0.0, 0.0)


class Calibration(Settings):
    weights: tuple[float, float, float, float, float, float]
    """Of a logistic regression on `features`."""

    def apply(self, found: Sources, snr_image: Floats) -> Sources:
        return replace(found, score=special.expit(features(found, snr_image) @ self.weights))


def star_size(found: Sources) -> float | None:
    """Stars are the smallest of the sure detections. None with too few of those."""
    sizes = found.size[found.confidence > SURE]
    return float(np.quantile(sizes, 0.15)) if len(sizes) >= 5 else None


def features(found: Sources, snr_image: Floats) -> Floats:
    """For each detection: one, its log odds, the log density of sure ones round it, and how unlike a star it is."""
    density = Density.of(found[found.confidence > SURE].centres, snr_image.shape, DENSITY_CELL, prior=1.0).at(
        found.centres
    )
    crowding = np.log((density * found.size.clip(0.7, 6) ** 2).clip(1e-4, 1e-2))
    odds = special.logit(found.confidence.clip(1e-6, 1 - 1e-9))
    unlike = np.zeros((3, len(found)))
    if star := star_size(found):
        ratio = np.log(found.size / star)
        unlike = np.array([(_sharpness(found, snr_image, star) - 1).clip(0, 4), ratio.clip(-0.5, 0), ratio.clip(0, 1)])
    return np.column_stack([np.ones(len(found)), odds, crowding, *unlike])


def _sharpness(found: Sources, snr_image: Floats, star: float) -> Floats:
    """By how many sigmas the four pixels beside the peak fall short of a star's, as they do beside a warm pixel."""
    expected = np.exp(-0.5 / star**2)
    beside = np.mean([found.shifted(*step).values_in(snr_image) for step in ((1, 0), (-1, 0), (0, 1), (0, -1))], axis=0)
    return np.nan_to_num((expected * found.values_in(snr_image) - beside) / np.sqrt(expected**2 + 1 / 4))
