"""The brightness of each image of a series, from the weighted mean of its comparison stars.

Arrays have a row for each image and a column for each source, and NaN where there is no measurement.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np

from nova_engine.geometry.ellipses import Floats, Integers

FIRST_EXCESS = 0.005
"""The scatter beyond its errors that every star is given at first, so that no single one dominates."""
LEAST_IMAGES = 5
"""Fewer say too little about a star's scatter to weight it, to choose its flux or to check its errors."""
OUTLIER_SIGMAS = 5.0
"""A comparison star that is this far off on an image, as when a cosmic ray hits it, is left out of that image."""
_PASSES = 6
"""Each pass goes half of the way to the stars' measured scatter, so six come within 2% of it."""


@contextmanager
def ignoring_gaps() -> Iterator[None]:
    """Let arithmetic on missing measurements give NaN, with no warning."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


@dataclass(frozen=True)
class Ensemble:
    """Comparison stars, with the flux of each relative to its own mean, and its weight, on each image."""

    stars: Integers
    ratio: Floats
    weight: Floats

    @classmethod
    @ignoring_gaps()
    def solve(cls, stars: Integers, flux: Floats, error: Floats) -> Self:
        """Weight each star by its measured scatter against the others. `flux` and `error` hold these stars alone."""
        flux = np.where(error > 0, flux, np.nan).astype(float)
        level = np.nanmedian(flux, axis=0)
        if len(stars):
            level = np.nanmedian(flux / np.nanmedian(flux / level, axis=1, keepdims=True), axis=0)
        ratio = flux / np.where(level > 0, level, np.nan)
        known, variance = np.isfinite(ratio), (error / level) ** 2
        scale = np.nanmedian(ratio, axis=1, keepdims=True) if len(stars) else np.ones((len(flux), 1))
        excess, kept = np.full(len(stars), FIRST_EXCESS**2), known
        for _ in range(_PASSES):
            weight = np.where(kept, 1 / (variance + excess * scale**2), 0)
            ensemble = cls(stars, np.where(known, ratio, 0), np.nan_to_num(weight))
            others, others_variance = ensemble._without_each()
            miss, expected = ratio - others, variance + others_variance
            if len(flux) >= LEAST_IMAGES and len(stars) > 2:
                inverse = np.where(kept, scale**2 / expected, np.nan)
                measured = np.nansum(inverse * (miss**2 - expected) / scale**2, axis=0) / np.nansum(inverse, axis=0)
                # Half steps keep two stars from handing their scatter back and forth.
                excess = (excess + np.nan_to_num(measured).clip(0)) / 2
            from_median = ratio - np.nanmedian(ratio, axis=1, keepdims=True) if len(stars) else ratio
            outlier = np.minimum(miss**2, from_median**2) > OUTLIER_SIGMAS**2 * (expected + excess * scale**2)
            kept = known & ~(outlier & (known.sum(axis=1, keepdims=True) > 2))
        return ensemble

    @property
    @ignoring_gaps()
    def scale(self) -> Floats:
        """The brightness of each image against a typical one, or NaN where no comparison star shows."""
        total = self.weight.sum(axis=1)
        return _significant((self.weight * self.ratio).sum(axis=1) / total, 1 / total)

    @ignoring_gaps()
    def corrected(self, flux: Floats, error: Floats) -> tuple[Floats, Floats]:
        """Return every source's flux and error as on a typical image. No comparison star is compared with itself."""
        scale = np.repeat(self.scale[:, None], flux.shape[1], axis=1)
        variance = np.repeat(1 / self.weight.sum(axis=1, keepdims=True), flux.shape[1], axis=1)
        scale[:, self.stars], variance[:, self.stars] = self._without_each()
        flux = flux / scale
        return flux, np.sqrt(error**2 + flux**2 * variance) / scale

    def _without_each(self) -> tuple[Floats, Floats]:
        """Return, for each comparison star, the scale that the others give and its variance."""
        others = 1 - np.eye(len(self.stars))
        total = self.weight @ others
        return _significant((self.weight * self.ratio) @ others / total, 1 / total), 1 / total


def _significant(scale: Floats, variance: Floats) -> Floats:
    """Blank the scale of an image on which the stars do not show at 3 sigma, as under thick cloud."""
    return np.where(scale > 3 * np.sqrt(variance), scale, np.nan)
