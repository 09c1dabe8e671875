"""The kinds of marker. They differ in shape as well as in colour, and leave the source's own pixels clear."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from napari.utils.colormaps.standardize_color import transform_color

from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats, Integers

# These lengths are in screen pixels.
LINE_WIDTH = 1.2
SMALLEST_RADIUS, SYMBOL_RADIUS = 3.5, 11.0
_SIGHTS_GAP, _SIGHTS_LENGTH = 6.0, 14.0
_DOT_LENGTH, _LONGEST_ARM = 1.8, 4.0

_SMALLEST_SYMBOL = 5.0
"""In the frame's pixels, so that a symbol stays outside a star when the view is zoomed in."""
_DOT_SIGMAS = 0.5
"""A plus sign reaches no further into its source, so that the source can still be judged."""
_CROSS_GAP = 0.35
"""The part of each arm of a cross that is left out at its centre."""
_POLYGONS = {
    "square": (np.pi / 4, 4),
    "diamond": (0, 4),
    "up": (np.pi / 2, 3),
    "down": (-np.pi / 2, 3),
    "hexagon": (0, 6),
}
"""The angle of the first corner, and the number of corners."""

Shape = Literal["dashed", "ellipse", "sights", "outline", "square", "cross", "diamond", "up", "down", "hexagon"]


@dataclass(frozen=True)
class Marker:
    """Describes how one kind of marker is drawn. Its name is also that of its layer."""

    name: str
    colour: str
    symbol: str
    """The character that stands for the marker in a text."""
    shape: Shape
    shown_at_first: bool = True
    bold: bool = False
    """Whether its lines are doubled and edged with black, so that they stand out on white and on noise."""
    opacity: float = 1.0

    @property
    def rgba(self) -> Floats:
        """The colour as one row of an array."""
        return transform_color(self.colour) * (1, 1, 1, self.opacity)

    def segments(self, ellipses: Ellipses, zoom: float) -> tuple[Floats, Integers]:
        """Return the lines to draw, as (segments, both ends, xy), and the row that each belongs to."""
        if self.shape in ("ellipse", "dashed"):
            return self._ellipses(ellipses, zoom)
        radius = max(SYMBOL_RADIUS / zoom, _SMALLEST_SYMBOL)
        if self.shape == "sights":
            inner = DRAWN_SIGMAS * ellipses.a[:, None, None, None] + _SIGHTS_GAP / zoom
            ends = _directions(0, 4)[:, None] * (inner + np.array([[0], [_SIGHTS_LENGTH / zoom]]))
        elif self.shape == "cross":
            ends = radius * _directions(np.pi / 4, 4)[None, :, None] * np.array([[_CROSS_GAP], [1]])
        else:
            ends = radius * sides_of(_directions(*_POLYGONS[self.shape]))[None]
        lines = ellipses.centres[:, None, None] + ends
        return lines.reshape(-1, 2, 2), np.arange(len(ellipses)).repeat(ends.shape[1])

    def _ellipses(self, ellipses: Ellipses, zoom: float) -> tuple[Floats, Integers]:
        a, b = np.maximum(DRAWN_SIGMAS * np.array([ellipses.a, ellipses.b]), SMALLEST_RADIUS / zoom)
        drawn = Ellipses.of(ellipses.x, ellipses.y, a, b, ellipses.theta)
        lines: list[Floats] = [np.empty((0, 2, 2))]
        rows = [np.empty(0, int)]
        # The fewest sides that stay within about a third of a screen pixel of the curve, since each side slows a pan.
        needed = 2 * np.rint(2.0 * np.sqrt(drawn.a * zoom)).clip(3, 24).astype(int)
        for sides in np.unique(needed):
            outlines = drawn[needed == sides].outlines(sides)
            pieces = np.stack([outlines[:, :-1], outlines[:, 1:]], axis=2)[:, :: 2 if self.shape == "dashed" else 1]
            lines.append(pieces.reshape(-1, 2, 2))
            rows.append(np.flatnonzero(needed == sides).repeat(pieces.shape[1]))
        return np.concatenate(lines), np.concatenate(rows)


def _directions(first: float, count: int) -> Floats:
    turn = first + 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(turn), np.sin(turn)])


def sides_of(corners: Floats) -> Floats:
    """Return the sides of a polygon as segments."""
    return np.stack([corners, np.roll(corners, 1, axis=0)], axis=1)


def dots_at(sources: Ellipses, zoom: float) -> tuple[Floats, Integers]:
    """Return segments that look like a dot on each source, and their rows. A wide source has a small plus sign."""
    arm = np.clip(_DOT_SIGMAS * zoom * sources.b, _DOT_LENGTH / 2, _LONGEST_ARM)
    rows = np.append(np.arange(len(sources)), np.flatnonzero(arm > _DOT_LENGTH))
    along = np.where(np.arange(len(rows))[:, None] < len(sources), [1, 0], [0, 1]) * arm[rows, None] / zoom
    return sources.centres[rows, None] + np.stack([-along, along], axis=1), rows


def emboldened(segments: Floats, colours: Floats, zoom: float) -> tuple[Floats, Floats]:
    """Replace each line with two of its colour between two black ones, since a layer has one width for all lines."""
    along = segments[:, 1] - segments[:, 0]
    across = along[:, ::-1] * [1, -1] / np.hypot(*along.T).clip(1e-9)[:, None] * LINE_WIDTH / zoom
    black = np.tile([0.0, 0, 0, 1], (len(segments), 1))
    lines = [segments + offset * across[:, None] for offset in (-1.2, 1.2, -0.35, 0.35)]
    return np.concatenate(lines), np.concatenate([black, black, colours, colours])


CANDIDATES = Marker("All of SEP's candidates", "#c9a0ff", "◌", "dashed", shown_at_first=False)
SEP_ONLY = Marker("Found by SEP only", "#c9a0ff", "◌", "dashed", opacity=0.6)
BELOW_THRESHOLD = Marker("Below the threshold", "#8fa3b8", "⬡", "hexagon", shown_at_first=False)
UNEXPLAINED = Marker("Unexplained light", "#ffffff", "⬡", "hexagon", shown_at_first=False, bold=True)
DETECTIONS = Marker("Detections", "#00e0b0", "○", "ellipse")
SOURCES = Marker("Marked by you", "#f0e442", "□", "square", bold=True)
REJECTIONS = Marker("Rejected by you", "#ff4d4d", "✕", "cross", bold=True)
UNSURE = Marker("Unsure", "#cccccc", "◇", "diamond", bold=True)
LATEST = Marker("Latest clicks", "#f0e442", "□", "square", bold=True)
SHAPES = Marker("Ellipses of marks", "#f0e442", "○", "ellipse")
GAINED = Marker("Gained", "#56b4e9", "△", "up", bold=True)
LOST = Marker("Lost", "#ff6a2a", "▽", "down", bold=True)
REVIEWED = Marker("Reviewed areas", "#f0e442", "▭", "outline")
IGNORED = Marker("Ignored areas", "#ff4d4d", "▭", "outline")
SELECTION = Marker("Selected area", "#3d9bff", "▭", "outline", bold=True)
SELECTED = Marker("Selected sources", "#3d9bff", "○", "ellipse", bold=True)
FOCUS = Marker("Inspected", "#3d9bff", "+", "sights", bold=True)
LEGEND = (DETECTIONS, SOURCES, REJECTIONS, UNSURE, UNEXPLAINED, SEP_ONLY, CANDIDATES, BELOW_THRESHOLD)
"""The kinds that the user can switch in the panel."""
MARKERS = (
    *(CANDIDATES, SEP_ONLY, BELOW_THRESHOLD, UNEXPLAINED, DETECTIONS, SELECTED, SHAPES, SOURCES, REJECTIONS, UNSURE),
    *(LATEST, GAINED, LOST, REVIEWED, IGNORED, SELECTION, FOCUS),
)
"""From the bottom of the layer list to the top."""
