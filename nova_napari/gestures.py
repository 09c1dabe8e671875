"""The mouse and the keys. There is no labelling mode: a click labels, and a drag pans."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel

from nova_engine.geometry.polygons import box_outline
from nova_engine.project.labels import Verdict
from nova_napari.controller import Controller
from nova_napari.editing import Editor
from nova_napari.layers.axes import to_xy
from nova_napari.layers.stack import HEATMAP
from nova_napari.reviewing import Reviewer

KEYS = {
    "Click": "mark a source",
    "Right-click, Shift-click": "reject",
    "Ctrl-click": "inspect",
    "Ctrl-drag, with Shift": "select a box, a lasso",
    "J, K, U": "source, reject, unsure",
    "G, 0": "next case, back",
    "Ctrl+Z, with Shift": "undo, redo",
    "N, with Shift": "next image, previous",
    "Q, with Shift": "next quadrant, done",
    "H, with Shift": "heatmap, blink it",
    "W": "hide the overlays",
}
STILL, AIM = 4.0, 4.0
"""In screen pixels: how far a click may move before it is a drag, and how far it may miss."""
_LEFT, _RIGHT = 1, 2


class Gestures:
    def __init__(self, viewer: ViewerModel, controller: Controller, editor: Editor, reviewer: Reviewer) -> None:
        self._viewer, self._editor, self._reviewer = viewer, editor, reviewer
        canvas = controller.canvas
        self._keys: dict[str, Callable[[], None]] = {
            "Control-Z": editor.undo,
            "Control-Shift-Z": editor.redo,
            "Q": controller.next_quadrant,
            "Shift-Q": controller.toggle_done,
            "N": partial(controller.step_image, 1),
            "Shift-N": partial(controller.step_image, -1),
            "H": lambda: canvas.set_visible(HEATMAP, not canvas.is_visible(HEATMAP)),
            "Shift-H": lambda: canvas.blink(() if canvas.blinking == (HEATMAP,) else (HEATMAP,)),
            "W": canvas.toggle_overlays,
            "G": partial(reviewer.step, 1),
            "0": partial(reviewer.step, -1),
        }
        self._keys |= {key: partial(self._judge, verdict) for key, verdict in zip("JKU", Verdict, strict=True)}
        for key, action in self._keys.items():
            controller.keys.bind(key, action)
        self._double_click_callbacks: list[Any] = []

    def attach(self) -> None:
        viewer = self._viewer
        if self._on_press in viewer.mouse_drag_callbacks:
            return
        viewer.mouse_drag_callbacks.append(self._on_press)
        # napari zooms on two quick clicks, which would move the frame under someone who labels fast.
        self._double_click_callbacks = list(viewer.mouse_double_click_callbacks)
        viewer.mouse_double_click_callbacks[:] = [self._on_click]

    def detach(self) -> None:
        viewer = self._viewer
        if self._on_press not in viewer.mouse_drag_callbacks:
            return
        viewer.mouse_drag_callbacks.remove(self._on_press)
        viewer.mouse_double_click_callbacks[:] = self._double_click_callbacks

    def _judge(self, verdict: Verdict) -> None:
        if self._editor.outline is not None:
            self._editor.label_selection(verdict)
        elif self._reviewer.question:
            self._reviewer.answer(verdict)
        else:
            self._editor.label_focus(verdict)

    def _on_press(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        start, travelled, path, held = np.array(event.pos), 0.0, [to_xy(event.position)], _held(event)
        selects = "Control" in held and event.button == _LEFT and self._is_ours(viewer)
        yield
        while True:
            travelled = max(travelled, np.hypot(*(event.pos - start)))
            if selects and travelled > STILL:
                path.append(to_xy(event.position))
                is_lasso = "Shift" in held and len(path) > 2
                self._editor.select(np.array(path) if is_lasso else box_outline(np.array(path[0]), np.array(path[-1])))
            if event.type != "mouse_move":
                break
            yield
        if travelled <= STILL:
            self._on_click(viewer, event)

    def _on_click(self, viewer: ViewerModel, event: Any) -> None:
        held, place = _held(event), to_xy(event.position)
        if not self._is_ours(viewer) or event.button not in (_LEFT, _RIGHT):
            return
        if self._editor.outline is not None:  # A click away from a selection only lets go of it.
            self._editor.select(None)
        elif held == {"Control"}:
            self._editor.inspect_at(*place)
        elif held <= {"Shift"}:
            verdict = Verdict.REJECT if held or event.button == _RIGHT else Verdict.SOURCE
            self._editor.click(*place, verdict, AIM / viewer.scene.camera.zoom)

    @staticmethod
    def _is_ours(viewer: ViewerModel) -> bool:
        """Not while one of napari's own tools is in use."""
        active = viewer.layers.selection.active
        return viewer.dims.ndisplay == 2 and (active is None or active.mode == "pan_zoom")


def _held(event: Any) -> set[str]:
    # On macOS the command key arrives as Meta.
    return {modifier.name.replace("Meta", "Control") for modifier in event.modifiers}
