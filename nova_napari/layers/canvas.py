"""Drawing a frame and what is known about it. Overlays are drawn for the view, so their cost is that of the screen."""

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal
from qtpy.QtCore import QTimer

from nova_engine.display.crowding import outlines_and_dots
from nova_engine.display.stretch import Stretch
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats
from nova_engine.sources import Sources
from nova_napari.background import Background
from nova_napari.layers import heatmap, markers
from nova_napari.layers.display import Rendering
from nova_napari.layers.markers import Marker, dots_at, emboldened, sides_of
from nova_napari.layers.stack import FRAME, HEATMAP, OTHER_FRAME, Stack
from nova_napari.layers.view import View, placement, swap_axes

_REST_MS, _BLINK_MS = 80, 600
_TURN_MS = 4
"""The pause between two layers, in which the window paints and answers the user."""
_MADE_EARLY = (markers.SOURCES, markers.REJECTIONS)
"""Their layers are made with the frame's, so that the first click is as quick as any other."""
_OF_CLICKS = (markers.UNSURE, markers.LATEST, markers.FOCUS)
_MARGIN = 1.3
"""Overlays are drawn over this multiple of the view, so that a short pan does not show an empty edge."""
_DRAWN_AT_ONCE = 500
"""More markers than this wait for their turn, so that no one step holds up the window."""
_HEATMAP_OPACITY, _DOT_OPACITY = 0.45, 0.75


class Canvas:
    """Keeps the markers of the whole frame, and draws those near the view, one layer at a time."""

    changed = Signal()
    """An overlay has been shown or hidden."""
    settled = Signal()
    """All is drawn, after the view or an overlay has changed."""
    contrast_changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self.stack, self.view = Stack(viewer), View(viewer)
        self.stretch: Stretch | None = None
        self.pixels: Floats | None = None
        """The values behind the shades on show, over the whole frame."""
        self.scored = Sources.empty()
        """The sources of the confidence map."""
        self.blinking: tuple[str, ...] = ()
        self._marked: dict[Marker, tuple[Ellipses, Floats | None]] = {}
        self._outlines: dict[Marker, list[Floats]] = {}
        self._hidden_before: set[str] | None = None
        self._stale: list[Marker | str] = []
        self._painter = Background()
        self._redraw, self._blink = QTimer(), QTimer()
        self._redraw.setSingleShot(True)
        self._redraw.timeout.connect(self._draw_one_stale)
        self._blink.timeout.connect(self._flip)
        self.view.changed.connect(self._on_view)
        self.stack.visibility_changed.connect(self._on_visibility)

    @property
    def is_drawn(self) -> bool:
        return not self._stale

    @property
    def hidden(self) -> set[str]:
        """The overlays that the user has switched off, whatever a blink or `toggle_overlays` hides for the moment."""
        hidden = self.stack.hidden if self._hidden_before is None else self._hidden_before
        return hidden - {FRAME, OTHER_FRAME, *self.blinking}

    def show_frame(self, name: str, pixels: Floats, rendering: Rendering) -> None:
        """Draw the part of the frame that the view shows."""
        self.pixels, self.stretch = pixels, rendering.stretch
        self.stack.place(self.view.to_world)
        self.stack.set_visible(FRAME, True)
        self.stack.show_image(FRAME, rendering.data, name=name, **placement(self.view.corners[0]), **rendering.style)
        self.stack.bring_to_front()
        events = self.stack.layers[FRAME].events
        for event in (events.contrast_limits, events.colormap, events.gamma):
            event.connect(self._on_contrast)
        self._on_contrast()
        self._on_view()

    def blink_frame(self, rendering: Rendering, to_frame: Floats) -> None:
        """Blink another image, whose (x, y) become the frame's by the affine matrix `to_frame`."""
        affine = swap_axes(self.view.to_world @ to_frame)
        self.stack.show_image(OTHER_FRAME, rendering.data, affine=affine, **rendering.style)
        self.blink((OTHER_FRAME,))

    def show_heatmap(self, scored: Sources) -> None:
        self.scored = scored
        self._draw_soon(HEATMAP)

    def show_markers(self, marker: Marker, ellipses: Ellipses, colours: Floats | None = None) -> None:
        """Draw markers of one kind, in its own colour or with a row of RGBA for each."""
        self._marked[marker] = ellipses, colours
        if len(ellipses) < _DRAWN_AT_ONCE and (marker in _OF_CLICKS or marker.name in self.stack.layers):
            self._draw(marker)
        else:
            self._draw_soon(marker)

    def show_outlines(self, marker: Marker, polygons: list[Floats]) -> None:
        self._outlines[marker] = polygons
        self._draw(marker)

    def forget_markers(self) -> None:
        self._marked = dict.fromkeys(self._marked, (Ellipses.empty(), None))
        self._outlines = {marker: [] for marker in self._outlines}
        self.scored = Sources.empty()
        self._draw_soon(HEATMAP, *self._marked, *self._outlines)

    def on_show(self, marker: Marker) -> Ellipses:
        """Return the markers of a kind that the user can see, and so can click on."""
        if marker not in self._marked or not self.is_visible(marker.name):
            return Ellipses.empty()
        ellipses = self._marked[marker][0]
        return ellipses if (held := self.view.holds(ellipses)).all() else ellipses[held]

    def is_stale(self, marker: Marker) -> bool:
        """Tell whether markers of a kind still wait to be drawn."""
        return marker in self._stale

    def is_visible(self, role: str) -> bool:
        return role not in self.stack.hidden

    def set_visible(self, role: str, visible: bool) -> None:
        self.stack.set_visible(role, visible)
        self._on_visibility()

    def toggle(self, role: str) -> None:
        self.set_visible(role, not self.is_visible(role))

    def hide_only(self, roles: set[str]) -> None:
        """Hide these overlays, and show all others."""
        for role in self.stack.hidden ^ roles:
            self.stack.set_visible(role, role not in roles)
        self._hidden_before = None
        self._on_visibility()

    def toggle_overlays(self) -> None:
        """Hide all overlays, or bring back those that were on show."""
        if (hidden := self._hidden_before) is not None:
            self.hide_only(hidden)
            return
        hidden = self.hidden
        self.hide_only({HEATMAP, *hidden, *(marker.name for marker in (*self._marked, *self._outlines))})
        self._hidden_before = hidden

    def blink(self, roles: tuple[str, ...]) -> None:
        """Blink one role against the frame, or two against each other. With none, stop."""
        if OTHER_FRAME not in roles:
            self.stack.remove(OTHER_FRAME)
        for role in self.blinking:
            self.stack.set_visible(role, role != HEATMAP)
        for role in roles:
            self.stack.set_visible(role, role == roles[0])
        self.blinking = roles
        self._blink.start(_BLINK_MS) if roles else self._blink.stop()
        self._on_visibility()

    def clear(self) -> None:
        self.blink(())
        self.view.leave()
        self._stale, self.pixels, self.stretch = [], None, None
        self._painter.cancel()
        self.stack.clear()
        self._on_contrast()

    def _on_contrast(self) -> None:
        self.contrast_changed.emit()

    def _on_view(self) -> None:
        self._stale = [*self._marked, *self._outlines, HEATMAP]
        self._redraw.start(_REST_MS)

    def _on_visibility(self) -> None:
        self._draw_soon(*self._marked, *self._outlines, HEATMAP)
        self.changed.emit()

    def _flip(self) -> None:
        for role in self.blinking:
            self.stack.set_visible(role, not self.is_visible(role))
        self._draw_soon(*(marker for marker in self._marked if marker.name in self.blinking), HEATMAP)

    def _draw_soon(self, *keys: Marker | str) -> None:
        self._stale += [key for key in keys if key not in self._stale]
        if not self._redraw.isActive():
            self._redraw.start(_TURN_MS)

    def _draw_one_stale(self) -> None:
        if not self._stale:
            self.settled.emit()
            return
        # Adding a layer takes napari as long as filling a large one, so it has a turn of its own.
        while self._stale and not self._add_layer_for(key := self._stale[0]):
            has_layer = _role(key) in self.stack.layers
            self._draw(key)
            if has_layer:
                break
        self._redraw.start(_TURN_MS)

    def _add_layer_for(self, key: Marker | str) -> bool:
        """Add a marker's layer if it needs one, and tell whether it did."""
        if isinstance(key, str) or key.name in self.stack.layers or self.pixels is None:
            return False
        has_markers = key in self._marked and len(self._marked[key][0])
        if is_needed := self.is_visible(key.name) and bool(has_markers or key in _MADE_EARLY):
            self.stack.add_lines(key.name)
        return is_needed

    def _draw(self, key: Marker | str) -> None:
        if key in self._stale:
            self._stale.remove(key)
        if self.pixels is None or not self.is_visible(_role(key)):
            return
        if isinstance(key, str):
            self._draw_heatmap()
        elif key in self._outlines:
            sides = np.concatenate([np.empty((0, 2, 2)), *map(sides_of, self._outlines[key])])
            self._draw_lines(key, sides, key.rgba.repeat(len(sides), axis=0))
        else:
            self._draw_markers(key, self.pixels)

    def _draw_markers(self, marker: Marker, pixels: Floats) -> None:
        (ellipses, colours), zoom = self._marked[marker], self.view.zoom
        rows = self.view.within(ellipses, _MARGIN)
        colours = marker.rgba.repeat(len(rows), axis=0) if colours is None else colours[rows]
        near = Ellipses(*ellipses.columns[:, rows])
        # Places are counted from the frame's corner, so that a pan changes no source's form.
        places = np.clip(near.centres, *self.view.pixels_within(2 * _MARGIN)) * zoom
        outlined, dotted = outlines_and_dots(places, near.values_in(pixels), DRAWN_SIGMAS * zoom * near.a)
        segments, owners = marker.segments(near[outlined], zoom)
        dots, dot_owners = dots_at(near[dotted], zoom)
        faint = colours[dotted][dot_owners] * (1, 1, 1, _DOT_OPACITY)
        self._draw_lines(marker, segments, colours[outlined][owners], (dots, faint))

    def _draw_lines(
        self, marker: Marker, segments: Floats, colours: Floats, dots: tuple[Floats, Floats] | None = None
    ) -> None:
        if marker.bold:
            segments, colours = emboldened(segments, colours, self.view.zoom)
        if dots:
            segments, colours = np.concatenate([dots[0], segments]), np.concatenate([dots[1], colours])
        self.stack.show_lines(marker.name, segments, colours, self.view.zoom)

    def _draw_heatmap(self) -> None:
        if not self.scored and HEATMAP not in self.stack.layers:
            return
        corner, far = self.view.pixels_within(_MARGIN)
        step = max(1, int(_MARGIN / self.view.zoom))
        scored, rows = self.scored, self.view.within(self.scored, _MARGIN)
        shape = tuple(np.maximum((far - corner)[::-1] // step, 1))

        def show(heat: Floats) -> None:
            style = {"colormap": heatmap.COLOURS, "contrast_limits": heatmap.LIMITS, "opacity": _HEATMAP_OPACITY}
            is_new = HEATMAP not in self.stack.layers
            self.stack.show_image(HEATMAP, heat, **placement(corner, step), **(style if is_new else {}))

        self._painter.run(lambda: heatmap.heatmap(scored[rows].shifted(*-corner).rescaled(1 / step), shape), show)


def _role(key: Marker | str) -> str:
    return key if isinstance(key, str) else key.name
