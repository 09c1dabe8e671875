"""The mouse and the keys. There is no labelling mode: a click labels, and a drag pans."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.components import ViewerModel

from nova_engine.project.labels import Verdict
from nova_napari.controller import Controller
from nova_napari.layers.axes import to_xy
from nova_napari.layers.canvas import HEATMAP

HELP = (
    "<b>Click</b> marks a source; <b>right-click</b> or <b>Shift-click</b> rejects. "
    "<b>Ctrl+Z</b> undo, <b>Q</b> quadrant, <b>N</b> next image, <b>H</b> heatmap."
)
STILL, AIM = 4.0, 4.0
"""In screen pixels: how far a click may move before it is a drag, and how far it may miss."""
_LEFT, _RIGHT = 1, 2


class Gestures:
    def __init__(self, viewer: ViewerModel, controller: Controller) -> None:
        self._viewer, self._controller = viewer, controller
        canvas = controller.canvas
        self._keys: dict[str, Callable[[], None]] = {
            "Control-Z": controller.undo,
            "Control-Shift-Z": controller.redo,
            "Q": controller.next_quadrant,
            "N": controller.next_image,
            "H": lambda: canvas.set_visible(HEATMAP, not canvas.is_visible(HEATMAP)),
        }
        self._double_click_callbacks: list[Any] = []

    def attach(self) -> None:
        viewer = self._viewer
        if self._on_press in viewer.mouse_drag_callbacks:
            return
        viewer.mouse_drag_callbacks.append(self._on_press)
        # napari zooms on two quick clicks, which would move the frame under someone who labels fast.
        self._double_click_callbacks = list(viewer.mouse_double_click_callbacks)
        viewer.mouse_double_click_callbacks[:] = [self._label]
        for key, action in self._keys.items():
            viewer.bind_key(key, lambda _viewer, action=action: action(), overwrite=True)

    def detach(self) -> None:
        viewer = self._viewer
        if self._on_press not in viewer.mouse_drag_callbacks:
            return
        viewer.mouse_drag_callbacks.remove(self._on_press)
        viewer.mouse_double_click_callbacks[:] = self._double_click_callbacks
        for key in self._keys:
            viewer.bind_key(key, None, overwrite=True)

    def _on_press(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        start, travelled = np.array(event.pos), 0.0
        yield
        while event.type == "mouse_move":
            travelled = max(travelled, np.hypot(*(event.pos - start)))
            yield
        if max(travelled, np.hypot(*(event.pos - start))) <= STILL:
            self._label(viewer, event)

    def _label(self, viewer: ViewerModel, event: Any) -> None:
        active, held = viewer.layers.selection.active, {modifier.name for modifier in event.modifiers}
        using_another_tool = active is not None and active.mode != "pan_zoom"
        if using_another_tool or viewer.dims.ndisplay != 2 or event.button not in (_LEFT, _RIGHT) or held - {"Shift"}:
            return
        verdict = Verdict.REJECT if held or event.button == _RIGHT else Verdict.SOURCE
        self._controller.click(*to_xy(event.position), verdict, AIM / viewer.scene.camera.zoom)
