"""Drawing a frame and what is known about it. Overlays are drawn for the view, so their cost is that of the screen."""

import numpy as np
from napari.components import ViewerModel
from napari.utils.colormaps import Colormap
from psygnal import Signal
from qtpy.QtCore import QTimer

from nova_engine.display.quadrants import Quadrant
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.io.frame import Frame
from nova_engine.network.cgps import TAU, TAU_LOW, signed_heatmap
from nova_engine.sources import Sources
from nova_napari.layers import axes
from nova_napari.layers.display import Display
from nova_napari.layers.markers import Marker
from nova_napari.layers.stack import FRAME, HEATMAP, ROLES, Stack
from nova_napari.layers.view import View

MOST_DRAWN, SAMPLE_DRAWN = 3000, 1000
"""Of each kind of marker. More would only bury the frame, so a sample of the largest stands for them."""
_REST_MS, _BLINK_MS = 80, 500
HEAT_STOPS = {
    -TAU_LOW: (0.1, 0.4, 1, 1),
    -0.01: (0.1, 0.4, 1, 0),
    0.01: (0.6, 0, 0.6, 0),
    TAU: (0.6, 0, 0.6, 1),
    1: (1, 0.15, 0, 1),
}
"""Blue for low-confidence pseudo-labels, clear at zero, and purple to red for high-confidence ones."""
_HEAT = Colormap(
    list(HEAT_STOPS.values()), controls=np.interp(list(HEAT_STOPS), (-TAU_LOW, 1), (0, 1)), name="nova-confidence"
)


class Canvas:
    changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer, self._stack = viewer, Stack(viewer)
        self.view = View(viewer)
        self.view.changed.connect(self._on_view)
        self._marked: dict[Marker, Ellipses] = {}
        self._outlines: dict[Marker, list[Floats]] = {}
        self._scored = Sources.empty()
        self._hidden_before: set[str] | None = None
        self._stale: list[Marker | str] = []
        self.thinned: set[Marker] = set()
        """The kinds that have more markers in view than are drawn."""
        self.blinking: tuple[str, ...] = ()
        self._redraw, self._blink = QTimer(), QTimer()
        self._redraw.setSingleShot(True)
        self._redraw.timeout.connect(self._draw_one_stale)
        self._blink.timeout.connect(self._flip)
        self._stack.visibility_changed.connect(self._on_visibility)

    @property
    def is_drawn(self) -> bool:
        return not self._stale

    def show_frame(self, frame: Frame, quadrant: Quadrant, display: Display, keep_view: bool = False) -> None:
        part = quadrant.slices(frame.pixels.shape)
        data, style = display.layer_data(frame, quadrant)
        self._stack.set_visible(FRAME, True)
        layer = self._stack.show_image(FRAME, data, name=frame.path.name, translate=axes.to_translate(part), **style)
        self._viewer.layers.selection.active = layer
        if not keep_view:
            self.view.show(part)
        self._on_view()

    def show_heatmap(self, scored: Sources) -> None:
        self._scored = scored
        self._draw_soon(HEATMAP)

    def show_markers(self, marker: Marker, ellipses: Ellipses) -> None:
        """A few are drawn at once. Many wait their turn, so that no one step holds up the window."""
        self._marked[marker] = ellipses
        (self._draw if len(ellipses) < 500 else self._draw_soon)(marker)

    def show_outlines(self, marker: Marker, polygons: list[Floats]) -> None:
        self._outlines[marker] = polygons
        self._draw(marker)

    def forget_markers(self) -> None:
        self._marked = dict.fromkeys(self._marked, Ellipses.empty())
        self._outlines = {marker: [] for marker in self._outlines}
        self._scored = Sources.empty()
        self._draw_soon(HEATMAP, *self._marked, *self._outlines)

    def on_show(self, marker: Marker) -> Ellipses:
        """What the user can see of a kind, and so can click on."""
        ellipses = self._marked.get(marker, Ellipses.empty())
        return ellipses[self.view.holds(ellipses)] if self.is_visible(marker.name) else Ellipses.empty()

    def is_visible(self, role: str) -> bool:
        return role not in self._stack.hidden

    def set_visible(self, role: str, visible: bool) -> None:
        self._stack.set_visible(role, visible)
        self._on_visibility()

    def toggle_overlays(self) -> None:
        hidden = self._hidden_before
        self._hidden_before = None if self._hidden_before is not None else set(self._stack.hidden)
        for role in ROLES[1:]:
            self._stack.set_visible(role, hidden is not None and role not in hidden)
        self._on_visibility()

    def blink(self, roles: tuple[str, ...]) -> None:
        """One role against the image, or two against each other. With none, stop."""
        for role in (*self.blinking, *roles):
            self._stack.set_visible(role, role not in roles[1:])
        self.blinking = roles
        self._blink.start(_BLINK_MS) if roles else self._blink.stop()
        self._on_visibility()

    def clear(self) -> None:
        self.view.leave()
        self.blink(())
        self._stale, self.thinned = [], set()
        for role in ROLES:
            self._stack.remove(role)

    def _on_view(self) -> None:
        self._stale = [*self._marked, *self._outlines, HEATMAP]
        self._redraw.start(_REST_MS)

    def _on_visibility(self) -> None:
        self._draw_soon(*self._marked, *self._outlines, HEATMAP)
        self.changed.emit()

    def _flip(self) -> None:
        for role in self.blinking:
            self._stack.set_visible(role, not self.is_visible(role))
        self._draw_soon(*(marker for marker in self._marked if marker.name in self.blinking), HEATMAP)

    def _draw_soon(self, *keys: Marker | str) -> None:
        self._stale += [key for key in keys if key not in self._stale]
        if not self._redraw.isActive():
            self._redraw.start(0)

    def _draw_one_stale(self) -> None:
        if self._stale:
            self._draw(self._stale[0])
            self._redraw.start(0)

    def _draw(self, key: Marker | str) -> None:
        if key in self._stale:
            self._stale.remove(key)
        if self.view.part is None or not self.is_visible(key if isinstance(key, str) else key.name):
            return
        if isinstance(key, str):
            self._draw_heatmap()
        elif key in self._outlines:
            sides = [np.stack([corners, np.roll(corners, 1, 0)], 1) for corners in self._outlines[key]]
            self._stack.show_lines(key, np.concatenate([np.empty((0, 2, 2)), *sides]), self.view.zoom)
        else:
            self._draw_markers(key)

    def _draw_markers(self, marker: Marker) -> None:
        ellipses = self._marked[marker]
        away = self.view.canvases_away(ellipses)
        in_view, near = np.flatnonzero(away < 1), np.flatnonzero(away < 1.5)
        # Beyond the view too where there is room, so that a pan does not show an empty edge.
        rows = near if len(near) <= MOST_DRAWN else in_view
        if len(rows) > MOST_DRAWN:
            rows = rows[np.argsort(-ellipses.a[rows])[:SAMPLE_DRAWN]]
        self._stack.show_lines(marker, marker.segments(ellipses[rows], self.view.zoom), self.view.zoom)
        if (marker in self.thinned) != (len(rows) < len(in_view)):
            self.thinned ^= {marker}
            self.changed.emit()

    def _draw_heatmap(self) -> None:
        if not self._scored and not self._stack.get(HEATMAP):
            return
        corner, far = self.view.pixels_within(1.3)
        step = max(1, int(1.3 / self.view.zoom))
        scored = self._scored[self.view.canvases_away(self._scored) < 1.3].shifted(*-corner).rescaled(1 / step)
        heat = signed_heatmap(scored, tuple(np.maximum((far - corner)[::-1] // step, 1)))
        style = (
            {"colormap": _HEAT, "contrast_limits": (-TAU_LOW, 1), "opacity": 0.35}
            if not self._stack.get(HEATMAP)
            else {}
        )
        self._stack.show_image(HEATMAP, heat, **axes.placement(corner, step), **style)
