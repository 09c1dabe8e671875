"""The mouse and the keys. There is no labelling mode: a click labels, and a drag pans."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.polygons import box_outline
from nova_engine.project.labels import Verdict
from nova_napari import stepping
from nova_napari.controller import Controller
from nova_napari.editing import Editor
from nova_napari.layers.markers import CANDIDATES, SELECTION
from nova_napari.layers.stack import FRAME, HEATMAP
from nova_napari.notices import refusals_shown
from nova_napari.reviewing import Reviewer

HELP = {
    "Click": "mark a source",
    "Right-click, Shift-click": "reject a detection",
    "Ctrl-click": "inspect a source",
    "Ctrl-drag, Ctrl+Shift-drag": "select with a box, with a lasso",
    "Right-drag": "change the brightness and contrast",
    "J, K, U": "mark, reject, call unsure",
    "1 to 9": "give a class",
    "L": "show more sources like this one",
    "M, Shift+M": "merge the selection, split the inspected source",
    "G, 0": "go to the next case to review, go back",
    "Ctrl+Z, Ctrl+Shift+Z": "undo, redo",
    "T": "show the table and the plot",
    "N, Shift+N": "show the next image, the one before",
    "B": "blink against the next image",
    "Q, Shift+Q": "show the next quadrant, note it as finished",
    "H, Shift+H": "lay the confidence map over the image, blink it",
    "C": "show all of SEP's candidates",
    "W": "hide all overlays",
}
STILL, AIM = 4.0, 4.0
"""In screen pixels: how far a click may move before it is a drag, and how far it may miss."""
_LEFT, _RIGHT = 1, 2


class Gestures:
    """Binds the keys, and tells clicks from drags while it is attached to the viewer."""

    inspected = Signal()
    """The user has asked to see one source close up."""

    def __init__(self, controller: Controller, editor: Editor, reviewer: Reviewer) -> None:
        self._controller, self._editor, self._reviewer = controller, editor, reviewer
        self._viewer, canvas = controller.viewer, controller.canvas
        self._canvas = canvas
        self._double_click_callbacks: list[Any] = []
        actions: dict[str, Callable[[], object]] = {
            "Control-Z": editor.undo,
            "Control-Shift-Z": editor.redo,
            "M": editor.merge,
            "Shift-M": editor.split,
            "Q": controller.next_quadrant,
            "Shift-Q": controller.toggle_done,
            "N": partial(stepping.step, controller, 1),
            "Shift-N": partial(stepping.step, controller, -1),
            "B": partial(stepping.toggle_blink, controller),
            "H": partial(canvas.toggle, HEATMAP),
            "Shift-H": lambda: canvas.blink(() if canvas.blinking == (HEATMAP,) else (HEATMAP,)),
            "C": partial(canvas.toggle, CANDIDATES.name),
            "W": canvas.toggle_overlays,
            "G": partial(reviewer.step, 1),
            "0": partial(reviewer.step, -1),
        }
        actions |= {key: partial(self._judge, verdict) for key, verdict in zip("JKU", Verdict, strict=True)}
        for key, action in actions.items():
            controller.keys.bind(key, action)

    def attach(self) -> None:
        viewer = self._viewer
        if self._on_press not in viewer.mouse_drag_callbacks:
            viewer.mouse_drag_callbacks.append(self._on_press)
            # napari zooms on two quick clicks, which would move the frame under someone who labels fast.
            self._double_click_callbacks = list(viewer.mouse_double_click_callbacks)
            viewer.mouse_double_click_callbacks[:] = [self._on_click]

    def detach(self) -> None:
        viewer = self._viewer
        if self._on_press in viewer.mouse_drag_callbacks:
            viewer.mouse_drag_callbacks.remove(self._on_press)
            viewer.mouse_double_click_callbacks[:] = self._double_click_callbacks

    def _judge(self, verdict: Verdict) -> None:
        if self._editor.has_selection:
            self._editor.label_selection(verdict)
        elif self._reviewer.question:
            self._reviewer.answer(verdict)
        else:
            self._editor.label_focus(verdict)

    def _on_press(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        if not self._is_ours():
            return
        start, held, camera = np.array(event.pos), _held(event), viewer.scene.camera
        path, outline, is_drag = [self._canvas.view.to_frame(event.position)], None, False
        contrast = self._controller.picture.contrast_drag() if event.button == _RIGHT else None
        could_pan = camera.mouse_pan
        camera.mouse_pan = could_pan and not contrast  # napari's own right-drag zooms.
        try:
            yield
            while True:
                right, down = event.pos - start
                is_drag = is_drag or np.hypot(right, down) > STILL
                if is_drag and contrast:
                    contrast(*(np.array([right, -down]) / self._canvas.view.size))
                elif is_drag and "Control" in held and event.button == _LEFT:
                    path.append(self._canvas.view.to_frame(event.position))
                    outline = np.array(path) if "Shift" in held and len(path) > 2 else self._box(path[0], path[-1])
                    self._canvas.show_outlines(SELECTION, [outline])
                if event.type != "mouse_move":
                    break
                yield
        finally:
            camera.mouse_pan = could_pan
        if outline is not None:
            self._editor.select(outline)
        elif not is_drag:
            self._on_click(viewer, event)

    def _box(self, corner: Floats, opposite: Floats) -> Floats:
        """Return a box whose sides run along the screen's, however the frame is turned."""
        turn = self._canvas.view.to_world[:2, :2]
        return box_outline(turn @ corner, turn @ opposite) @ np.linalg.inv(turn).T

    @refusals_shown()
    def _on_click(self, _viewer: ViewerModel, event: Any) -> None:
        if not self._is_ours() or event.button not in (_LEFT, _RIGHT):
            return
        if covering := self._canvas.stack.covering(event.position):
            raise NovaError(
                f"'{covering[-1].name}' hides Nova's image, so nothing was labelled. Hide that layer first."
            )
        held, (x, y) = _held(event), self._canvas.view.to_frame(event.position)
        if held == {"Control"}:
            self._editor.inspect_at(x, y)
            self.inspected.emit()
        elif self._editor.has_selection:  # A click away from a selection only lets go of it.
            self._editor.select(None)
        elif held <= {"Shift"}:
            verdict = Verdict.REJECT if held or event.button == _RIGHT else Verdict.SOURCE
            self._editor.click(x, y, verdict, AIM / self._canvas.view.zoom)

    def _is_ours(self) -> bool:
        """Tell whether Nova's image is on show, and none of napari's own tools is in use."""
        active = self._viewer.layers.selection.active
        is_shown = FRAME in self._canvas.stack.layers and self._canvas.is_visible(FRAME)
        is_flat = self._viewer.dims.ndisplay == 2 and not self._viewer.canvas.grid.enabled
        return is_shown and is_flat and (active is None or active.mode == "pan_zoom")


def _held(event: Any) -> set[str]:
    # On macOS the command key arrives as Meta.
    return {modifier.name.replace("Meta", "Control") for modifier in event.modifiers}
