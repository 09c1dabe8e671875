"""Nova's layers in one viewer. Deleting one loses nothing: it is made again the next time that it is drawn."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer, Vectors
from napari.utils.colormaps import Colormap
from psygnal import Signal
from qtpy.QtCore import QTimer

from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats
from nova_engine.imaging.quadrants import Quadrant
from nova_engine.imaging.zscale import zscale
from nova_engine.training.cgps import TAU, TAU_LOW
from nova_napari.layers import axes
from nova_napari.layers.markers import MARKERS, Marker

FRAME, HEATMAP = "Frame", "CGPS confidence"
_STACK = (FRAME, HEATMAP, *(marker.name for marker in MARKERS))
MOST_DRAWN = 4000
"""Of each kind of marker. More would only bury the frame, so the largest are drawn until the user zooms in."""
_LINE_WIDTH, _REDRAW_DELAY_MS = 1.2, 60

_ZERO = TAU_LOW / (1 + TAU_LOW)
# Blue for low-confidence pseudo-labels, clear at zero, and red for high-confidence ones.
_HEAT = Colormap(
    [(0.1, 0.4, 1, 1), (0.1, 0.4, 1, 0), (0.6, 0, 0.6, 0), (0.6, 0, 0.6, 1), (1, 0.15, 0, 1)],
    controls=[0, _ZERO - 0.01, _ZERO + 0.01, (TAU + TAU_LOW) / (1 + TAU_LOW), 1],
    name="nova-confidence",
)


def frame_style(pixels: Floats) -> dict[str, Any]:
    return {"contrast_limits": zscale(pixels), "colormap": "gray"}


class Canvas:
    changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._layers: dict[str, Layer] = {}
        self._marked: dict[Marker, Ellipses] = {}
        self.thinned: set[Marker] = set()
        """The kinds that have more markers in view than are drawn."""
        self._fitted: tuple[tuple[slice, slice], Any] | None = None
        # Markers are drawn for the view, so they are drawn again once the camera has come to rest.
        self._redraw = QTimer()
        self._redraw.setSingleShot(True)
        self._redraw.timeout.connect(self._draw_markers)

    def show_frame(self, name: str, pixels: Floats, quadrant: Quadrant) -> None:
        part = quadrant.slices(pixels.shape)
        style = frame_style(pixels[part])
        layer = self._show_image(FRAME, pixels, part, style)
        layer.name = name
        self._viewer.layers.selection.active = layer
        layer.reset_contrast_limits_range()
        layer.contrast_limits = style["contrast_limits"]
        axes.origin_at_lower_left(self._viewer)
        self._fit(part)
        self._viewer.canvas.events.size.connect(self._keep_fitted)
        self._viewer.layers.events.removed.connect(self._announce_visibility)
        for event in self._view_events():
            event.connect(self._view_changed)

    def show_heatmap(self, heatmap: Floats | None, quadrant: Quadrant) -> None:
        heatmap, quadrant = (np.zeros((1, 1), np.float32), Quadrant.WHOLE) if heatmap is None else (heatmap, quadrant)
        style = {"colormap": _HEAT, "contrast_limits": (-TAU_LOW, 1), "opacity": 0.35}
        self._show_image(HEATMAP, heatmap, quadrant.slices(heatmap.shape), style)

    def show_markers(self, marker: Marker, ellipses: Ellipses) -> None:
        self._marked[marker] = ellipses
        self._draw(marker)

    def on_show(self, marker: Marker) -> Ellipses:
        """What the user can see of a kind, and so can click on."""
        return self._marked.get(marker, Ellipses.of()) if self.is_visible(marker.name) else Ellipses.of()

    def is_visible(self, role: str) -> bool:
        return (layer := self._present(role)) is not None and layer.visible

    def set_visible(self, role: str, visible: bool) -> None:
        if layer := self._layers.get(role):
            layer.visible = visible
            if visible and not self._present(role):
                self._insert(role, layer)

    def clear(self) -> None:
        self._viewer.canvas.events.size.disconnect(self._keep_fitted)
        self._viewer.layers.events.removed.disconnect(self._announce_visibility)
        for event in self._view_events():
            event.disconnect(self._view_changed)
        for role in _STACK:
            if layer := self._present(role):
                self._viewer.layers.remove(layer)
        self._layers.clear()
        self._marked.clear()
        self.thinned.clear()

    def _view_events(self) -> list[Any]:
        camera = self._viewer.scene.camera
        return [camera.events.zoom, camera.events.center, self._viewer.canvas.events.size]

    def _fit(self, part: tuple[slice, slice]) -> None:
        axes.fit_view(self._viewer, part)
        self._fitted = part, self._viewer.scene.camera.center

    def _keep_fitted(self) -> None:
        """The canvas changes size as the window is laid out. Until the user moves the view, the frame fills it."""
        if self._fitted and np.allclose(self._fitted[1], self._viewer.scene.camera.center):
            self._fit(self._fitted[0])

    def _view_changed(self) -> None:
        self._redraw.start(_REDRAW_DELAY_MS)

    def _draw_markers(self) -> None:
        for marker in self._marked:
            if self._present(marker.name):
                self._draw(marker)

    def _draw(self, marker: Marker) -> None:
        ellipses, zoom = self._marked[marker], self._viewer.scene.camera.zoom
        centre, half_size = axes.visible_area(self._viewer)
        beyond = (abs(ellipses.centres - centre) - DRAWN_SIGMAS * ellipses.a[:, None]) / half_size
        in_view, near = (np.flatnonzero((beyond < limit).all(axis=1)) for limit in (1, 2))
        # Half a canvas more on each side where there is room, so that a pan does not show an empty edge.
        rows = near if len(near) <= MOST_DRAWN else in_view[np.argsort(-ellipses.a[in_view])[:MOST_DRAWN]]
        if not (layer := self._present(marker.name)):
            layer = Vectors(name=marker.name, ndim=2, edge_color=marker.colour, vector_style="line", opacity=1)
            self._insert(marker.name, layer)
        was_empty = not len(layer.data)
        # Each assignment makes napari rebuild the layer.
        layer.data = axes.to_vectors(marker.segments(ellipses[rows], zoom))
        if layer.edge_width != _LINE_WIDTH / zoom:
            layer.edge_width = _LINE_WIDTH / zoom
        if was_empty:
            layer.edge_color = marker.colour
        if (marker in self.thinned) != (len(rows) < len(in_view)):
            self.thinned ^= {marker}
            self.changed.emit()

    def _show_image(self, role: str, image: Floats, part: tuple[slice, slice], style: dict[str, Any]) -> Image:
        if layer := self._present(role):
            layer.data = image[part]
        else:
            layer = Image(image[part], name=role, rgb=False, **style)
            self._insert(role, layer)
        layer.translate = axes.to_translate(part)
        return layer

    def _present(self, role: str) -> Any:
        layer = self._layers.get(role)
        return layer if layer is not None and layer in self._viewer.layers else None

    def _insert(self, role: str, layer: Layer) -> None:
        layers = self._viewer.layers
        above = [layers.index(other) for name in _STACK[_STACK.index(role) + 1 :] if (other := self._present(name))]
        self._layers[role] = layer
        layers.insert(min(above, default=len(layers)), layer)
        # With the frame selected, napari shows its pixel values and its contrast controls.
        layers.selection.active = self._present(FRAME)
        layer.events.visible.connect(self._announce_visibility)
        self.changed.emit()

    def _announce_visibility(self) -> None:
        self.changed.emit()
