"""The project's sources as measured on all its images, and which of them is being inspected."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from nova_engine.jobs.measure import MeasureAllImages
from nova_engine.project.project import Project
from nova_napari.controller import Controller
from nova_napari.editing import Editor
from nova_napari.stepping import switch_to

if TYPE_CHECKING:
    from nova_engine.multi_image.forced import ImageResult
    from nova_engine.multi_image.results import ForcedPhotometry

_LEAST_ZOOM = 4.0
"""Screen pixels to a pixel, when a source is brought into view."""
_LEAST_REACH = 2.0
"""In pixels: a measured source this near the inspected place, or within one FWHM, is the same source."""


class Measuring:
    """Holds the last forced photometry of the open project, and follows one source from image to image."""

    changed = Signal()

    def __init__(self, controller: Controller, editor: Editor) -> None:
        self._controller, self._editor = controller, editor
        self.result: ForcedPhotometry | None = None
        self.number: int | None = None
        """The NUMBER of the inspected source, if it has been measured."""
        self._project: Project | None = None
        self._labels = ""
        self._image: int | None = None
        editor.changed.connect(self._follow_focus)
        controller.changed.connect(self._follow_image)

    @property
    def is_stale(self) -> bool:
        """Whether the user's labels or model have changed since the measurement."""
        return self.result is not None and self._labels != self._state()

    def measure(self) -> None:
        """Measure the curated sources of the image on show on every image, in a worker."""
        project, image = self._controller.project, self._controller.image
        if project and image:
            state = self._state()
            self._controller.jobs.submit(
                MeasureAllImages(project, image.id), lambda result: self._receive(project, state, result)
            )

    def use_comparison(self, numbers: list[int] | None) -> None:
        """Redo the light curves against these stars, or with None against Nova's choice."""
        if self.result:
            self.result = self.result.with_comparison(numbers)
            self.changed.emit()

    def inspect(self, number: int, reveal: bool = True) -> None:
        """Inspect a measured source, on the image on show if it lies there and otherwise on one that holds it."""
        if not self.result:
            return
        [row] = self.result.sources.rows_of([number])
        holding = self._images_holding(number)
        if holding and self._on_show() not in holding:
            self.show_image(holding[0].name, partial(self.inspect, number, reveal))
        elif (image := self._on_show()) and image in holding:
            x, y = (float(image.columns[name][row]) - 1 for name in ("X_IMAGE", "Y_IMAGE"))
            if reveal:
                self._controller.reveal(x, y, max(_LEAST_ZOOM, self._controller.canvas.view.zoom))
            self._editor.inspect_at(x, y)
        self._set_number(number)

    def show_image(self, name: str, then: Callable[[], object] = lambda: None) -> None:
        """Show the image of this name, if it is still in the project, and then call `then`."""
        for image in self._controller.images:
            if image.name == name:
                switch_to(self._controller, image, then)

    def _state(self) -> str:
        project = self._controller.project
        return f"{project.labels.edits_made()} {project.models.current()}" if project else ""

    def _receive(self, project: Project, state: str, result: ForcedPhotometry) -> None:
        if project == self._controller.project:
            self.result, self._project, self._labels, self.number = result, project, state, None
            self._follow_focus()
            self.changed.emit()

    def _on_show(self) -> ImageResult | None:
        name = self._controller.image and self._controller.image.name
        return next((image for image in self.result.images if image.name == name), None) if self.result else None

    def _follow_focus(self) -> None:
        focus, image = self._editor.focus, self._on_show()
        if not focus and self._shown_id() != self._image:  # Changing the image lets go of the focus, but not the user.
            return
        number = None
        if focus and image and self.result:
            distance = np.hypot(image.columns["X_IMAGE"] - 1 - focus.x[0], image.columns["Y_IMAGE"] - 1 - focus.y[0])
            if (distance < max(_LEAST_REACH, image.fwhm)).any():
                number = int(self.result.sources.numbers[np.nanargmin(distance)])
        self._set_number(number)

    def _follow_image(self) -> None:
        """Forget another project's result, and keep inspecting the same source on a new image of this one."""
        if self.result and self._controller.project != self._project:
            self.result, self.number = None, None
            self.changed.emit()
        moved, self._image = self._shown_id() != self._image, self._shown_id()
        if moved and self.number is not None and self._on_show() in self._images_holding(self.number):
            self.inspect(self.number, reveal=False)

    def _images_holding(self, number: int) -> list[ImageResult]:
        if not self.result:
            return []
        [row] = self.result.sources.rows_of([number])
        return [image for image in self.result.images if np.isfinite(image.columns["FLUX_FIT"][row])]

    def _shown_id(self) -> int | None:
        return self._controller.image.id if self._controller.image else None

    def _set_number(self, number: int | None) -> None:
        if number != self.number:
            self.number = number
            self.changed.emit()
