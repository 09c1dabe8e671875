"""A quick look at one source, from the pixels round it alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nova_engine.background.sky import snr_image_of
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.footprints import footprints
from nova_engine.geometry.moments import matched_snr
from nova_engine.geometry.windows import Window

_SKY_MARGIN, _MOST_POINTS = 32, 600


@dataclass(frozen=True)
class Cutout:
    """In sigmas of the sky."""

    window: Window
    stamp: Floats
    radii: Floats
    """Of the pixels, in the source's own ellipse, scaled to a circle of the same area."""
    values: Floats
    peak: float
    """Of the matching Gaussian."""
    snr: float

    @classmethod
    def of(cls, pixels: Floats, source: Ellipses) -> Self:
        radius = int(np.clip(5 * source.a[0], 12, 300))
        x, y = np.rint(source.centres[0]).astype(int).tolist()
        left, bottom = (max(centre - radius - _SKY_MARGIN, 0) for centre in (x, y))
        around = snr_image_of(pixels[bottom : y + radius + _SKY_MARGIN + 1, left : x + radius + _SKY_MARGIN + 1])
        window = Window(x - radius, y - radius, 2 * radius + 1)
        stamp = Window(window.left - left, window.bottom - bottom, window.side).pixels(around)
        placed = source.shifted(-window.left, -window.bottom)
        inside = footprints(placed.grown(4), stamp.shape)
        snr = float(matched_snr(stamp, placed)[0])
        inside = inside[:: len(inside.x) // _MOST_POINTS + 1]
        size = float(source.size[0])
        return cls(
            window,
            stamp,
            4 * size * inside.radius,
            np.nan_to_num(inside.values_in(stamp)),
            snr / (np.sqrt(np.pi) * size),
            snr,
        )
