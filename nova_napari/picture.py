"""The pixels on the canvas: the frame or an image from its fit, as the display settings render them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from psygnal import Signal

from nova_engine.display.coordinates import Bearings
from nova_engine.display.quadrants import Quadrant
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.frame import Frame
from nova_napari.background import Background
from nova_napari.layers.canvas import Canvas
from nova_napari.layers.display import Display, Rendering
from nova_napari.layers.stack import FRAME

_RENDERED_AT_ONCE = 1_000_000
"""An image of more pixels is stretched and smoothed on a thread, since that would stall the window."""
_CONTRAST_RANGE = 8.0
"""A drag across the whole canvas changes the contrast by this factor squared."""


class Picture:
    """Holds the frame and the display settings, and draws the frame again when either changes."""

    changed = Signal()

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self.frame: Frame | None = None
        self.bearings: Bearings | None = None
        self.quadrant, self.display = Quadrant.WHOLE, Display()
        self.substitute: tuple[str, Floats] | None = None
        """The name and pixels of an image that is shown in place of the frame, such as the residual."""
        self._placement: Floats | None = None
        self._background, self._blinker = Background(), Background()

    def show(self, frame: Frame | None, placement: Floats | None = None) -> None:
        """Show a whole frame. `placement` is an affine matrix of (x, y) that lines it up with a layer of the user's."""
        self.frame, self.substitute, self._placement = frame, None, placement
        self.bearings = Bearings.of(frame) if frame else None
        self._canvas.blink(())
        if frame is None:
            self._canvas.clear()
        self.show_quadrant(Quadrant.WHOLE)

    def show_quadrant(self, quadrant: Quadrant) -> None:
        if quadrant is Quadrant.WHOLE or (self.frame and min(self.frame.pixels.shape) > 1):
            self.quadrant = quadrant
            self._render(keep_place=False)

    def show_instead(self, substitute: tuple[str, Floats] | None) -> None:
        """Show another image of the frame's shape in its place, or with None the frame again."""
        self.substitute = substitute
        self._render(keep_place=True)

    def set_display(self, **changes: Any) -> None:
        """Change display settings. With none, go back to the limits that the stretch gives."""
        self.display = self.display.replace(**changes)
        self._render(keep_place=True)

    def contrast_drag(self) -> Callable[[float, float], None]:
        """Return a function that sets the limits from a drag to the right and up, in widths of the canvas.

        As in DS9, dragging sideways moves the middle grey, and dragging up or down changes the contrast.
        """
        layer = self._canvas.stack.layers[FRAME]
        low, high = layer.contrast_limits

        def drag(right: float, up: float) -> None:
            middle = (low + high) / 2 + 2 * right * (high - low)
            half = (high - low) / 2 * _CONTRAST_RANGE ** (2 * up)
            layer.contrast_limits = middle - half, middle + half

        return drag

    def blink_with(self, other: Frame, to_frame: Floats) -> None:
        """Blink another frame, whose (x, y) become this one's by the affine matrix `to_frame`."""
        frame = self.frame

        def blink(rendering: Rendering) -> None:
            if self.frame is frame:
                self._canvas.blink_frame(rendering, to_frame)
                self.changed.emit()

        render = partial(self.display.render, other, Quadrant.WHOLE, other.pixels)
        self._blinker.run(render, blink, at_once=other.pixels.size <= _RENDERED_AT_ONCE)

    def _render(self, keep_place: bool) -> None:
        self._background.cancel()
        if self.frame:
            name, pixels = self.substitute or ("", self.frame.pixels)
            render = partial(Display.render, frame=self.frame, quadrant=self.quadrant, pixels=pixels)
            render, draw = partial(render, like_frame=name == "model"), partial(self._draw, self.frame, name, pixels)
            # A new view of a large image is first shown plain, which costs little, so that it never lags the markers.
            is_small, plain = pixels.size <= _RENDERED_AT_ONCE, self.display.replace(stretch="zscale", smoothing=0)
            if is_small or not keep_place:
                draw(keep_place, render(self.display if is_small else plain))
            if not is_small and (keep_place or plain != self.display):
                self._background.run(partial(render, self.display), partial(draw, True))
        self.changed.emit()

    def _draw(self, frame: Frame, name: str, pixels: Floats, keep_place: bool, rendering: Rendering) -> None:
        to_world = np.eye(3) if self._placement is None else self._placement
        if self.display.north_up and self.bearings:
            to_world = to_world @ self.bearings.north_up()
        if self._canvas.blinking and not np.array_equal(to_world, self._canvas.view.to_world):
            self._canvas.blink(())
        self._canvas.view.show(self.quadrant.slices(pixels.shape), to_world, keep_place)
        self._canvas.show_frame(f"{frame.path.name} ({name})" if name else frame.path.name, pixels, rendering)
