"""The part of the frame on show, and the camera on it."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats, Integers, Mask
from nova_napari.layers import axes


class View:
    changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self.part: tuple[slice, slice] | None = None
        self._fitted_centre: Any = None

    @property
    def zoom(self) -> float:
        return float(self._viewer.scene.camera.zoom)

    def show(self, part: tuple[slice, slice]) -> None:
        """Fill the canvas with a part of the frame, and follow the camera from now on."""
        self.part = part
        axes.origin_at_lower_left(self._viewer)
        self._fit()
        for event, listener in self._listeners():
            event.connect(listener)

    def leave(self) -> None:
        self.part = None
        for event, listener in self._listeners():
            event.disconnect(listener)

    def look_at(self, x: float, y: float, zoom: float) -> None:
        self._fitted_centre = None
        axes.look_at(self._viewer, x, y, zoom)

    def state(self) -> list[float] | None:
        """x, y and zoom; or None while the view is fitted to the frame."""
        return None if self._is_fitted() else [*axes.visible_area(self._viewer)[0].tolist(), self.zoom]

    def holds(self, ellipses: Ellipses) -> Mask:
        """Which are centred on the part on show."""
        first, last = self._corners()
        return ellipses.shifted(*-first).on_frame(tuple(last - first)[::-1])

    def canvases_away(self, ellipses: Ellipses) -> Floats:
        """Under 1 in view, and under 2 within half a canvas of it."""
        (x, y), (width, height) = axes.visible_area(self._viewer)
        reach = DRAWN_SIGMAS * ellipses.a
        away = np.maximum((abs(ellipses.x - x) - reach) / width, (abs(ellipses.y - y) - reach) / height)
        return np.where(self.holds(ellipses), away, np.inf)

    def pixels_within(self, canvases: float) -> tuple[Integers, Integers]:
        """The (x, y) of the first such pixel, and of the one past the last."""
        centre, half_size = axes.visible_area(self._viewer)
        first, last = (np.clip(centre + side * canvases * half_size, *self._corners()).astype(int) for side in (-1, 1))
        return first, last

    def _corners(self) -> tuple[Integers, Integers]:
        rows, columns = self.part or (slice(0, 0), slice(0, 0))
        return np.array([columns.start, rows.start]), np.array([columns.stop, rows.stop])

    def _listeners(self) -> list[tuple[Any, Any]]:
        camera = self._viewer.scene.camera.events
        size = self._viewer.canvas.events.size
        return [(size, self._keep_fitted), *((event, self._announce) for event in (camera.zoom, camera.center, size))]

    def _announce(self) -> None:
        self.changed.emit()

    def _fit(self) -> None:
        if self.part:
            axes.fit_view(self._viewer, self.part)
            self._fitted_centre = self._viewer.scene.camera.center

    def _is_fitted(self) -> bool:
        return self._fitted_centre is not None and np.allclose(self._fitted_centre, self._viewer.scene.camera.center)

    def _keep_fitted(self) -> None:
        """The canvas changes size as the window is laid out. Until the user moves the view, the frame fills it."""
        if self._is_fitted():
            self._fit()
