"""Nova's layers in one viewer, by role. Deleting one loses nothing: it is made again when it is next drawn."""

from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer, Vectors
from psygnal import Signal

from nova_engine.geometry.ellipses import Floats
from nova_napari.layers import axes
from nova_napari.layers.markers import LEGEND, MARKERS, Marker

FRAME, HEATMAP = "Frame", "CGPS confidence"
ROLES = (FRAME, HEATMAP, *(marker.name for marker in MARKERS))
_LINE_WIDTH = 1.2


class Stack:
    """A layer is made only once it has something to show, since each costs napari time."""

    visibility_changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._layers: dict[str, Layer] = {}
        self.hidden = {marker.name for marker in MARKERS if not marker.shown_at_first}

    def get(self, role: str) -> Any:
        return self._layers.get(role)

    def set_visible(self, role: str, visible: bool) -> None:
        self.hidden = self.hidden - {role} if visible else self.hidden | {role}
        if layer := self.get(role):
            layer.visible = visible

    def show_image(self, role: str, data: Floats | list[Floats], **style: Any) -> Image:
        if (layer := self.get(role)) and (layer.multiscale or isinstance(data, list)):
            self.remove(role)
        if not (layer := self.get(role)):
            return self._insert(
                role, Image(data, rgb=False, multiscale=isinstance(data, list), **{"name": role} | style)
            )
        layer.data = data
        if role == FRAME:
            layer.reset_contrast_limits_range()
        for name, value in style.items():
            setattr(layer, name, value)
        return layer

    def show_lines(self, marker: Marker, segments: Floats, zoom: float) -> None:
        vectors, width = axes.to_vectors(segments), _LINE_WIDTH / zoom
        if not (layer := self.get(marker.name)):
            if len(vectors):
                style = {"edge_color": marker.colour, "edge_width": width, "vector_style": "line", "opacity": 1}
                self._insert(marker.name, Vectors(vectors, name=marker.name, **style))
            return
        if not len(vectors) and not len(layer.data):
            return
        was_empty = not len(layer.data)
        # Each assignment makes napari rebuild the layer.
        layer.data = vectors
        if layer.edge_width != width:
            layer.edge_width = width
        if was_empty:
            layer.edge_color = marker.colour

    def remove(self, role: str) -> None:
        if layer := self._layers.pop(role, None):
            self._viewer.layers.remove(layer)
        if not self._layers:
            self._viewer.layers.events.removed.disconnect(self._on_removed)

    def _insert(self, role: str, layer: Layer) -> Any:
        layers = self._viewer.layers
        above = [
            layers.index(self.get(other))
            for other in (ROLES[ROLES.index(role) + 1 :] if role in ROLES else ())
            if self.get(other)
        ]
        self._layers[role], layer.visible = layer, role not in self.hidden
        layers.insert(min(above, default=len(layers)), layer)
        # With the frame selected, napari shows its contrast controls, and none of its keys edits a marker.
        layers.selection.active = self.get(FRAME)
        layer.events.visible.connect(lambda _event: self._on_visible(role, layer.visible))
        layers.events.removed.connect(self._on_removed)
        return layer

    def _on_visible(self, role: str, visible: bool) -> None:
        if visible == (role in self.hidden):
            self.set_visible(role, visible)
            self.visibility_changed.emit()

    def _on_removed(self, event: Any) -> None:
        """A layer that the user deletes is as good as hidden, and its box in the legend brings it back."""
        for role in [role for role, layer in self._layers.items() if layer is event.value]:
            del self._layers[role]
            if role in (HEATMAP, *(marker.name for marker in LEGEND)):
                self.hidden.add(role)
            self.visibility_changed.emit()
