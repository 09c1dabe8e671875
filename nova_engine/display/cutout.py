"""The cutout and radial profile of one source, measured from the pixels round it alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nova_engine.background.sky import snr_image_of
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.footprints import footprints
from nova_engine.geometry.moments import matched_snr
from nova_engine.geometry.windows import Window

_SKY_MARGIN = 32
"""The sky and its noise are measured this many pixels beyond the cutout too."""
_CUTOUT_SIGMAS, _PROFILE_SIGMAS = 5, 4
_RADIUS_LIMITS = (12, 300)
"""In pixels: enough to show a star's surroundings, and few enough to measure at once."""
_MOST_POINTS = 600


@dataclass(frozen=True)
class Cutout:
    """Its values are in sigmas of the sky."""

    window: Window
    """The square that shows the source."""
    surroundings: Floats
    """The part of the frame that holds the window and some sky round it."""
    corner: tuple[int, int]
    """The frame's (x, y) of the first pixel of `surroundings`."""
    brightest: float
    """The highest value in the window."""
    radii: Floats
    """Each pixel's radius in the source's own ellipse, scaled to a circle of the same area."""
    values: Floats
    peak: float
    """The peak of the Gaussian that matches the source."""
    snr: float

    @classmethod
    def of(cls, pixels: Floats, source: Ellipses) -> Self:
        radius = int(np.clip(_CUTOUT_SIGMAS * source.a[0], *_RADIUS_LIMITS))
        x, y = np.rint(source.centres[0]).astype(int).tolist()
        left, bottom = (max(centre - radius - _SKY_MARGIN, 0) for centre in (x, y))
        around = snr_image_of(pixels[bottom : y + radius + _SKY_MARGIN + 1, left : x + radius + _SKY_MARGIN + 1])
        window = Window(x - radius, y - radius, 2 * radius + 1)
        stamp = Window(window.left - left, window.bottom - bottom, window.side).pixels(around)
        placed = source.shifted(-window.left, -window.bottom)
        inside = footprints(placed.grown(_PROFILE_SIGMAS), stamp.shape)
        snr = float(matched_snr(stamp, placed)[0])
        inside = inside[:: len(inside.x) // _MOST_POINTS + 1]
        inside = inside[np.isfinite(inside.values_in(stamp))]
        size = float(source.size[0])
        return cls(
            window,
            around,
            (left, bottom),
            float(np.nan_to_num(stamp).max()),
            _PROFILE_SIGMAS * size * inside.radius,
            inside.values_in(stamp),
            snr / (np.sqrt(np.pi) * size),
            snr,
        )
