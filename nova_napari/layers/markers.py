"""The four kinds of marker. They differ in shape, and in colours that colour-blind eyes tell apart."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats

SMALLEST_RADIUS, LABEL_RADIUS = 3.0, 8.0
"""In screen pixels."""
# Outlines get fewer sides as they get more numerous, and so smaller on the screen.
_SEGMENT_BUDGET = 40_000


@dataclass(frozen=True)
class Marker:
    name: str
    colour: str
    symbol: str
    shape: Literal["dashed", "ellipse", "square", "cross"]

    def segments(self, ellipses: Ellipses, zoom: float) -> Floats:
        """The lines to draw, as (segments, both ends, xy)."""
        if self.shape in ("square", "cross"):
            radius = max(LABEL_RADIUS / zoom, 3)
            corners = Ellipses.of(ellipses.x, ellipses.y, radius, radius, np.pi / 4).outlines(4)
            ends = [[0, 2], [1, 3]] if self.shape == "cross" else [[0, 1], [1, 2], [2, 3], [3, 4]]
            return corners[:, ends].reshape(-1, 2, 2)
        a, b = np.maximum(DRAWN_SIGMAS * np.array([ellipses.a, ellipses.b]), SMALLEST_RADIUS / zoom)
        sides = 2 * int(np.clip(_SEGMENT_BUDGET / max(len(ellipses), 1) / 2, 2, 12))
        outlines = Ellipses.of(ellipses.x, ellipses.y, a, b, ellipses.theta).outlines(sides)
        lines = np.stack([outlines[:, :-1], outlines[:, 1:]], axis=2)
        return lines[:, :: 2 if self.shape == "dashed" else 1].reshape(-1, 2, 2)


CANDIDATES = Marker("SEP candidates", "#e69f00", "◌", "dashed")
DETECTIONS = Marker("Detections", "#00e0b0", "○", "ellipse")
SOURCES = Marker("Marked sources", "#f0e442", "□", "square")
REJECTIONS = Marker("Rejections", "#ff5fc8", "✕", "cross")
MARKERS = (CANDIDATES, DETECTIONS, SOURCES, REJECTIONS)
"""From the bottom of the stack to the top."""
