"""The camera on the frame. This is the one place where Nova's (x, y) meets napari's (row, column)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats, Integers, Mask

_FILLED = 0.98
"""The part of the canvas that a fitted frame fills."""
_SWAP = [1, 0, 2]


def swap_axes(matrix: Floats) -> Floats:
    """Turn a 3 x 3 affine matrix of (x, y) into one of (row, column), or back."""
    return matrix[np.ix_(_SWAP, _SWAP)]


def transformed(matrix: Floats, points: Floats) -> Floats:
    """Apply a 3 x 3 affine matrix to (x, y) points."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def scale_of(matrix: Floats) -> float:
    return float(np.sqrt(abs(np.linalg.det(matrix[:2, :2]))))


def to_vectors(segments: Floats) -> Floats:
    """Turn (segments, both ends, xy) into napari's (vectors, start and direction, row and column)."""
    return np.stack([segments[:, 0], segments[:, 1] - segments[:, 0]], axis=1)[..., ::-1]


def placement(corner: Integers, step: int = 1) -> dict[str, tuple[float, float]]:
    """Place an image whose pixels each cover `step` of the frame's, from the (x, y) of its first pixel."""
    return {"translate": (corner[1] + (step - 1) / 2, corner[0] + (step - 1) / 2), "scale": (step, step)}


class View:
    """Converts between the frame, napari's world and the screen, and moves the camera."""

    changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer, self._camera = viewer, viewer.scene.camera
        self.part: tuple[slice, slice] | None = None
        """The rows and columns of the frame that are on show."""
        self.to_world: Floats = np.eye(3)
        """The affine matrix from the frame's (x, y) to napari's world, which turns the frame for north up."""
        self._fitted_centre: Any = None
        self._users_orientation: Any = None

    @property
    def zoom(self) -> float:
        """The screen pixels to a pixel of the frame."""
        return float(self._camera.zoom) * scale_of(self.to_world)

    @property
    def centre(self) -> Floats:
        return self.to_frame(self._camera.center)

    @property
    def size(self) -> Floats:
        """The width and height of the canvas, in screen pixels."""
        return np.array(self._viewer.canvas.size[::-1], float)

    @property
    def is_fitted(self) -> bool:
        """Whether the part on show fills the canvas, as it does until the user moves the view."""
        return self._fitted_centre is not None and np.allclose(self._fitted_centre, self._camera.center)

    @property
    def corners(self) -> Integers:
        """The (x, y) of the first pixel on show, and of the one past the last."""
        rows, columns = self.part or (slice(0, 0), slice(0, 0))
        return np.array([[columns.start, rows.start], [columns.stop, rows.stop]])

    def show(self, part: tuple[slice, slice], to_world: Floats, keep_place: bool) -> None:
        """Show a part of the frame with the origin at lower left, and follow the camera from now on."""
        state = self.state() if keep_place else None
        if self.part is None:
            self._users_orientation = self._camera.orientation2d
            self._camera.orientation2d = ("up", "right")
            for event, listener in self._listeners():
                event.connect(listener)
        self.part, self.to_world = part, to_world
        self.look_at(*state) if state else self.fit()

    def leave(self) -> None:
        if self.part:
            for event, listener in self._listeners():
                event.disconnect(listener)
            self._camera.orientation2d = self._users_orientation
        self.part = None
        self.changed.emit()

    def fit(self) -> None:
        outline = transformed(self.to_world, self.outline())
        x, y = outline.mean(axis=0)
        self._camera.center = (0, y, x)
        self._camera.zoom = _FILLED * min(self.size / np.ptp(outline, axis=0).clip(1e-9))
        self._fitted_centre = self._camera.center

    def look_at(self, x: float, y: float, zoom: float) -> None:
        self._fitted_centre = None
        self._camera.center = (0, *transformed(self.to_world, np.array([x, y]))[::-1])
        self._camera.zoom = zoom / scale_of(self.to_world)

    def state(self) -> list[float] | None:
        """Return x, y and zoom, or None while the view is fitted to the frame."""
        return None if self.is_fitted or not self.part else [*self.centre.tolist(), self.zoom]

    def outline(self) -> Floats:
        """Return the four corners of the part on show."""
        (left, bottom), (right, top) = self.corners - 0.5
        return np.array([[left, bottom], [right, bottom], [right, top], [left, top]])

    def canvas_corners(self) -> Floats:
        """Return the frame's (x, y) at the four corners of the canvas."""
        reach = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * self.size / (2 * self._camera.zoom)
        return transformed(np.linalg.inv(self.to_world), self._camera.center[:-3:-1] + reach)

    def to_frame(self, position: Sequence[float]) -> Floats:
        """Turn a position in napari's world into the frame's (x, y)."""
        return transformed(np.linalg.inv(self.to_world), np.array([position[-1], position[-2]], float))

    def to_screen(self, points: Floats) -> Floats:
        """Turn the frame's (x, y) into screen pixels to the right of the canvas's centre, and above it."""
        return (transformed(self.to_world, points) - self._camera.center[:-3:-1]) * self._camera.zoom

    def on_screen[Kind: Ellipses](self, ellipses: Kind) -> Kind:
        """Return the ellipses as they are seen, in the coordinates of `to_screen`."""
        dx, dy = self.to_world[:2, :2] @ [np.cos(ellipses.theta), np.sin(ellipses.theta)]
        x, y = self.to_screen(ellipses.centres).T
        return ellipses.with_geometry(
            Ellipses(x, y, ellipses.a * self.zoom, ellipses.b * self.zoom, np.arctan2(dy, dx))
        )

    def holds(self, ellipses: Ellipses) -> Mask:
        """Tell which ellipses are centred on the part on show."""
        first, last = self.corners
        return ellipses.shifted(*-first).on_frame(tuple(last - first)[::-1])

    def within(self, ellipses: Ellipses, canvases: float) -> Integers:
        """Return the rows that reach into the view, once it is enlarged by the factor `canvases`."""
        x, y = abs(self.to_screen(ellipses.centres)).T - DRAWN_SIGMAS * self.zoom * ellipses.a
        width, height = canvases * self.size / 2
        return np.flatnonzero((x < width) & (y < height) & self.holds(ellipses))

    def pixels_within(self, canvases: float) -> tuple[Integers, Integers]:
        """Return the corners, as `corners` does, of the pixels in the view enlarged by the factor `canvases`."""
        reach = abs(np.linalg.inv(self.to_world)[:2, :2]) @ (canvases * self.size / (2 * self._camera.zoom))
        first, last = (np.clip(self.centre + side * reach, *self.corners).astype(int) for side in (-1, 1))
        return first, last

    def _listeners(self) -> list[tuple[Any, Any]]:
        camera, size = self._camera.events, self._viewer.canvas.events.size
        return [(size, self._keep_fitted), *((event, self._announce) for event in (camera.zoom, camera.center, size))]

    def _announce(self) -> None:
        self.changed.emit()

    def _keep_fitted(self) -> None:
        if self.is_fitted:
            self.fit()
