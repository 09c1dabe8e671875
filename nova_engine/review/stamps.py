"""Small pictures of places, stretched so that each can be judged at a glance."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from astropy.stats import mad_std
from numpy.typing import NDArray

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.windows import Window

_SIGMAS_SHOWN = 6.0
"""A stamp reaches this many of the source's semi-major axes to each side."""
_RADIUS_LIMITS = (14, 250)
"""In pixels. Even the smallest source is shown with enough sky to compare it with."""
_BLACK, _LEAST_WHITE, _SOFTENING = -1.5, 6.0, 2.0
"""The arcsinh stretch, in sigmas of the noise. White is the source's own peak, so that its core keeps its shape."""


@dataclass(frozen=True, eq=False)
class Stamp:
    """Grey levels from 0 to 255, with row 0 at the bottom, and the source's ellipse in the stamp's own pixels."""

    levels: NDArray[np.uint8]
    ellipse: Ellipses

    @classmethod
    def cut(cls, pixels: Floats, source: Ellipses) -> Self:
        """Cut the stamp of one source out of a frame. Blank pixels, and those off the frame, are black."""
        radius = int(np.clip(_SIGMAS_SHOWN * source.a[0], *_RADIUS_LIMITS))
        window = Window(round(source.x[0]) - radius, round(source.y[0]) - radius, 2 * radius + 1)
        values, placed = window.pixels(pixels).astype(float), source.shifted(-window.left, -window.bottom)
        known = values[np.isfinite(values)]
        if not len(known) or not np.ptp(known):
            return cls(np.zeros(values.shape, np.uint8), placed)
        # Differences between pixels two apart measure the noise, whatever a galaxy or a nebula adds to the level.
        steps = (values[:, 2:] - values[:, :-2]).ravel()
        steps = steps[np.isfinite(steps)]
        noise = (mad_std(steps) / np.sqrt(2) if len(steps) else 0) or known.std()
        snr = np.nan_to_num((values - np.quantile(known, 0.35)) / noise, nan=_BLACK, posinf=_BLACK, neginf=_BLACK)
        core = slice(radius - (half := min(int(source.a[0]) + 1, radius)), radius + half + 1)
        low, high = np.arcsinh(np.array([_BLACK, max(snr[core, core].max(), _LEAST_WHITE)]) / _SOFTENING)
        levels = ((np.arcsinh(snr / _SOFTENING) - low) / (high - low)).clip(0, 1)
        return cls(np.rint(255 * levels).astype(np.uint8), placed)
