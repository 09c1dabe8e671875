"""Nova's layers in one viewer, by role. Deleting one loses nothing: it is made again when it is next drawn."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer, Vectors
from psygnal import Signal
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QOpenGLWidget

from nova_engine.geometry.ellipses import Floats
from nova_napari.layers.markers import LEGEND, LINE_WIDTH, MARKERS
from nova_napari.layers.view import swap_axes, to_vectors

FRAME, OTHER_FRAME, HEATMAP = "Frame", "Blinked image", "Confidence map"
ROLES = (FRAME, OTHER_FRAME, HEATMAP, *(marker.name for marker in MARKERS))
"""From the bottom of the layer list to the top. Any other role goes above these."""
HIDDEN_AT_FIRST = frozenset({HEATMAP, *(marker.name for marker in MARKERS if not marker.shown_at_first)})
ROLE_KEY = "nova_role"
"""The key of a layer's metadata that tells Nova's layers from the user's."""
_THUMBNAIL_LINES, _REMOVED_AT_ONCE = 48, 3
"""Each takes napari a small part of a tenth of a second."""
_CLEARED_NAME = "Closing"
_SEE_THROUGH = 0.75
"""The frame can still be judged under a layer that is less opaque than this."""


class Stack:
    """A layer is made only once it has something to show, since each costs napari time."""

    visibility_changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self.layers: dict[str, Any] = {}
        self.hidden = set(HIDDEN_AT_FIRST)
        self.screen: QOpenGLWidget | None = None
        """The widget that napari draws in, where there is a window."""
        self.cleared: list[Layer] = []
        self._to_world: Floats = np.eye(3)
        self._removal = QTimer()
        self._removal.timeout.connect(lambda: self.remove_cleared(_REMOVED_AT_ONCE))

    def set_visible(self, role: str, visible: bool) -> None:
        self.hidden = self.hidden - {role} if visible else self.hidden | {role}
        if (layer := self.layers.get(role)) and layer.visible != visible:
            layer.visible = visible

    def place(self, to_world: Floats) -> None:
        """Give all layers this affine matrix from the frame's (x, y) to napari's world."""
        if not np.array_equal(to_world, self._to_world):
            self._to_world = to_world
            for layer in self.layers.values():
                layer.affine = swap_axes(to_world)

    def show_image(self, role: str, data: Floats | list[Floats], **style: Any) -> None:
        if (layer := self.layers.get(role)) and layer.multiscale != isinstance(data, list):
            self.remove(role)
        if not (layer := self.layers.get(role)):
            style = {"name": role, "affine": swap_axes(self._to_world)} | style
            self._insert(role, Image(data, rgb=False, multiscale=isinstance(data, list), **style))
            return
        # Each change would otherwise send the pixels to the screen again.
        with layer.events.set_data.blocker():
            layer.data = data
            if role == FRAME:
                # New data at several scales has an empty slice until it is next drawn, so the range is the whole's.
                layer.reset_contrast_limits_range("data")
            for name, value in style.items():
                if name not in ("translate", "scale") or not np.array_equal(getattr(layer, name), value):
                    setattr(layer, name, value)
        layer.events.set_data()

    def add_lines(self, role: str) -> None:
        """Make the empty layer of a kind of marker, unless it exists."""
        if role not in self.layers:
            layer = Vectors(name=role, ndim=2, affine=swap_axes(self._to_world), vector_style="line", opacity=1)
            # napari draws a thumbnail's lines one by one, and its 1,024 would take longer than all the rest of a click.
            layer._max_vectors_thumbnail = _THUMBNAIL_LINES
            self._insert(role, layer)

    def show_lines(self, role: str, segments: Floats, colours: Floats, zoom: float) -> None:
        """Draw segments, each with its own RGBA colour."""
        vectors, width = to_vectors(segments), LINE_WIDTH / zoom
        if len(vectors):
            self.add_lines(role)
        if (layer := self.layers.get(role)) and (len(vectors) or len(layer.data)):
            # Each assignment would make napari rebuild the layer's mesh.
            with layer.events.set_data.blocker(), layer.events.edge_color.blocker():
                layer.data = vectors
                if layer.edge_width != width:
                    layer.edge_width = width
                if len(vectors):
                    layer.edge_color = colours
            layer.events.set_data()

    def discard(self, layer: Layer) -> None:
        """Take any layer out of the viewer."""
        # napari frees the layer's textures in whichever OpenGL context is current. After a button has been painted
        # that is the window's, and the next draw of the canvas would crash.
        if self.screen:
            self.screen.makeCurrent()
        self._viewer.layers.remove(layer)

    def remove(self, role: str) -> None:
        if layer := self.layers.pop(role, None):
            self.discard(layer)
        if not self.layers:
            self._viewer.layers.events.removed.disconnect(self._on_removed)

    def clear(self) -> None:
        """Hide all the layers now, and remove them one at a time, since napari is slow to remove many."""
        layers, self.layers = self.layers, {}
        self._viewer.layers.events.removed.disconnect(self._on_removed)
        for layer in layers.values():
            layer.visible, layer.name = False, _CLEARED_NAME
        self.cleared += layers.values()
        self._removal.start(0)

    def remove_cleared(self, count: int | None = None) -> None:
        """Remove some or all of the layers that `clear` has hidden."""
        leaving = self.cleared[:count]
        self.cleared = self.cleared[len(leaving) :]
        if not self.cleared:
            self._removal.stop()
        if leaving := [layer for layer in leaving if layer in self._viewer.layers]:
            # In a batch, napari collects garbage and rebuilds its scene once, and not for each layer.
            with self._viewer.layers.batched_update():
                for layer in leaving:
                    self.discard(layer)

    def covering(self, position: Any = None) -> list[Layer]:
        """Return the user's images that hide the frame, at one position in napari's world or anywhere."""
        layers = self._viewer.layers
        above = list(layers)[layers.index(self.layers[FRAME]) :] if FRAME in self.layers else []
        return [
            layer
            for layer in above
            if isinstance(layer, Image)
            and ROLE_KEY not in layer.metadata
            and layer.visible
            and layer.opacity >= _SEE_THROUGH
            and layer.blending not in ("additive", "minimum")
            and (position is None or layer.get_value(position, world=True) is not None)
        ]

    def bring_to_front(self) -> None:
        layers = self._viewer.layers
        if self.covering():
            layers.move_multiple(sorted(map(layers.index, self.layers.values())), len(layers))
        # With the frame selected, napari shows its contrast controls, and none of its keys edits a marker.
        layers.selection.active = self.layers.get(FRAME)

    def _insert(self, role: str, layer: Layer) -> None:
        layers = self._viewer.layers
        higher = ROLES[ROLES.index(role) + 1 :] if role in ROLES else ()
        above = [layers.index(self.layers[other]) for other in higher if other in self.layers]
        below = [layers.index(other) + 1 for other in self.layers.values()]
        active = layers.selection.active
        self.layers[role], layer.visible, layer.metadata[ROLE_KEY] = layer, role not in self.hidden, role
        layers.insert(min(above, default=max(below, default=len(layers))), layer)
        layers.selection.active = active
        layer.events.visible.connect(lambda _event: self._on_visible(role, layer))
        layers.events.removed.connect(self._on_removed)

    def _on_visible(self, role: str, layer: Layer) -> None:
        if layer.visible == (role in self.hidden) and layer not in self.cleared:
            self.set_visible(role, layer.visible)
            self.visibility_changed.emit()

    def _on_removed(self, event: Any) -> None:
        for role in [role for role, layer in self.layers.items() if layer is event.value]:
            del self.layers[role]
            # A layer that the user deletes counts as hidden, and its box in the panel brings it back.
            if role in (HEATMAP, *(marker.name for marker in LEGEND)):
                self.hidden.add(role)
            self.visibility_changed.emit()
