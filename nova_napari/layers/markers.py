"""The kinds of marker. They differ in shape, and in colours that colour-blind eyes tell apart."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats

SMALLEST_RADIUS, SYMBOL_RADIUS = 3.0, 8.0
"""In screen pixels."""
# The angle of the first corner, the number of corners, and which corners are joined.
_SYMBOLS = {
    "square": (np.pi / 4, 4, [[0, 1], [1, 2], [2, 3], [3, 0]]),
    "cross": (np.pi / 4, 4, [[0, 2], [1, 3]]),
    "diamond": (0, 4, [[0, 1], [1, 2], [2, 3], [3, 0]]),
    "up": (np.pi / 2, 3, [[0, 1], [1, 2], [2, 0]]),
    "down": (-np.pi / 2, 3, [[0, 1], [1, 2], [2, 0]]),
    "hexagon": (0, 6, [[corner, (corner + 1) % 6] for corner in range(6)]),
}


@dataclass(frozen=True)
class Marker:
    name: str
    colour: str
    symbol: str
    shape: Literal["dashed", "ellipse", "sights", "outline", "square", "cross", "diamond", "up", "down", "hexagon"]
    shown_at_first: bool = True

    def segments(self, ellipses: Ellipses, zoom: float) -> Floats:
        """The lines to draw, as (segments, both ends, xy)."""
        if self.shape in _SYMBOLS:
            first, corners, joined = _SYMBOLS[self.shape]
            turn = first + 2 * np.pi * np.array(joined) / corners
            ends = max(SYMBOL_RADIUS / zoom, 3) * np.stack([np.cos(turn), np.sin(turn)], -1)
            return (ellipses.centres[:, None, None] + ends).reshape(-1, 2, 2)
        if self.shape == "sights":
            inner = DRAWN_SIGMAS * ellipses.a[:, None, None, None] + 4 / zoom
            ticks = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])[:, None] * (inner + np.array([[0], [14 / zoom]]))
            return (ellipses.centres[:, None, None] + ticks).reshape(-1, 2, 2)
        return self._ellipses(ellipses, zoom)

    def _ellipses(self, ellipses: Ellipses, zoom: float) -> Floats:
        a, b = np.maximum(DRAWN_SIGMAS * np.array([ellipses.a, ellipses.b]), SMALLEST_RADIUS / zoom)
        drawn = Ellipses.of(ellipses.x, ellipses.y, a, b, ellipses.theta)
        lines: list[Floats] = [np.empty((0, 2, 2))]
        # The fewest sides that stay within about a third of a screen pixel of the curve, since each side slows a pan.
        needed = 2 * np.rint(2.0 * np.sqrt(drawn.a * zoom)).clip(3, 24).astype(int)
        for sides in np.unique(needed):
            outlines = drawn[needed == sides].outlines(sides)
            pieces = np.stack([outlines[:, :-1], outlines[:, 1:]], axis=2)
            lines.append(pieces[:, :: 2 if self.shape == "dashed" else 1].reshape(-1, 2, 2))
        return np.concatenate(lines)


CANDIDATES = Marker("SEP candidates", "#e69f00", "◌", "dashed")
PSEUDO_LABELS = Marker("Low pseudo-labels", "#56b4e9", "⬡", "hexagon", shown_at_first=False)
DETECTIONS = Marker("Detections", "#00e0b0", "○", "ellipse")
SOURCES = Marker("Marked sources", "#f0e442", "□", "square")
REJECTIONS = Marker("Rejections", "#ff5fc8", "✕", "cross")
UNSURE = Marker("Unsure", "#bbbbbb", "◇", "diamond")
SHAPES = Marker("Ellipses of marks", "#f0e442", "○", "ellipse")
GAINED, LOST = Marker("Gained", "#56b4e9", "△", "up"), Marker("Lost", "#ff6a2a", "▽", "down")
REVIEWED, IGNORED = (
    Marker("Reviewed areas", "#f0e442", "▭", "outline"),
    Marker("Ignored areas", "#ff5fc8", "▭", "outline"),
)
SELECTION, FOCUS = Marker("Selection", "#3d9bff", "▭", "outline"), Marker("Inspected", "#3d9bff", "+", "sights")
LEGEND = (CANDIDATES, PSEUDO_LABELS, DETECTIONS, SOURCES, REJECTIONS, UNSURE)
MARKERS = (*LEGEND, SHAPES, GAINED, LOST, REVIEWED, IGNORED, SELECTION, FOCUS)
"""From the bottom of the stack to the top."""
