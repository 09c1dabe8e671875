"""One viewer's project, and the image and quadrant on show."""

from bisect import bisect_left
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.utils.notifications import show_info, show_warning
from psygnal import Signal

from nova_engine.annotation import editing
from nova_engine.display.quadrants import Quadrant
from nova_engine.errors import USER_ERRORS
from nova_engine.io.files import image_files, read_frame
from nova_engine.io.frame import Frame
from nova_engine.jobs.imports import AddImages
from nova_engine.jobs.job import Changes, Event, Job, Lane, Outcome
from nova_engine.project.analysis import Analysis
from nova_engine.project.images import ProjectImage
from nova_engine.project.project import Project
from nova_napari import workspace
from nova_napari.jobs import Jobs
from nova_napari.keys import Keys
from nova_napari.layers.canvas import Canvas
from nova_napari.layers.display import Display
from nova_napari.notices import refusals_shown
from nova_napari.overlays import Overlays

OPENED_AT_ONCE = 4
"""Of more files than this, the first is shown while a worker adds the others."""


class Controller:
    changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self.canvas, self.jobs, self.keys = Canvas(viewer), Jobs(), Keys(viewer)
        self.overlays = Overlays(self.canvas, self.jobs)
        self.project: Project | None = None
        self.images: list[ProjectImage] = []
        self.image: ProjectImage | None = None
        self.frame: Frame | None = None
        self.quadrant, self.display = Quadrant.WHOLE, Display()
        self.overlays.changed.connect(self.changed)
        self.jobs.reported.connect(self._on_job)

    @property
    def place(self) -> int:
        """Of the image on show among the project's images, or -1."""
        place = bisect_left(self.images, self.image.id, key=lambda image: image.id) if self.image else len(self.images)
        return place if place < len(self.images) else -1

    # Projects

    @refusals_shown()
    def open_files(self, paths: list[Path]) -> None:
        """Images, or folders of them."""
        files = image_files(paths)
        for place, path in enumerate(files):
            if place and self.project and self.frame and len(files) > OPENED_AT_ONCE:
                self.jobs.submit(AddImages(self.project, tuple(file.absolute() for file in files[place:])))
                return
            with refusals_shown():
                self.open_frame(read_frame(path))

    @refusals_shown()
    def open_frame(self, frame: Frame) -> None:
        project = workspace.project_for(frame, self.project)
        earlier = workspace.labels_from_elsewhere(frame, project)
        [image] = project.images.add([frame])
        if earlier is not None:
            editing.copy_labels(project, image, earlier)
            show_info(f"{image.file_name} brings {len(earlier.points)} of your labels from another project.")
        reopened = project != self.project
        self._enter(project)
        self._show(image, frame)
        if reopened:
            self._restore_view()
        if frame.chips > 1:
            self.jobs.submit(AddImages(project, (frame.path.absolute(),)))
        for notice in frame.notices:
            show_warning(notice)

    @refusals_shown()
    def open_part(self, hdu: int, plane: int) -> None:
        """Another HDU or plane of the file on show, which joins the project as an image of its own."""
        if self.frame:
            self.open_frame(read_frame(self.frame.path, hdu, plane))

    @refusals_shown()
    def open_project(self, folder: Path) -> None:
        self._enter(project := Project.open(folder))
        self._show(None, None)
        if self.images:
            last = project.settings.get().view.get("image")
            self.show_image(next((image for image in self.images if image.id == last), self.images[0]).id)
            self._restore_view()

    @refusals_shown()
    def save_project_as(self, folder: Path) -> None:
        if self.project:
            self.save_view()
            self.open_project(self.project.copy_to(folder).folder)

    def close_project(self) -> None:
        self._enter(None)
        self._show(None, None)

    def close(self) -> None:
        if self.jobs.under_way(Lane.TRAINING, Lane.GENERAL):
            show_info("Closing the panel stopped its work. Your labels are saved.")
        self.close_project()
        self.jobs.close()

    # Images and quadrants

    @refusals_shown()
    def show_image(self, image_id: int) -> None:
        if self.project:
            image, frame = self.project.images.get(image_id), None
            try:
                frame = image.read()
            finally:  # An image that cannot be read is still selected, so that it can be removed.
                self._show(image, frame)

    @refusals_shown()
    def remove_image(self) -> None:
        if self.project and self.image:
            self.project.images.remove(self.image)
            self.open_project(self.project.folder)

    def step_image(self, by: int) -> None:
        if self.images:
            self.show_image(self.images[(self.place + by) % len(self.images)].id)

    def show_quadrant(self, quadrant: Quadrant) -> None:
        if self.frame and (min(self.frame.pixels.shape) > 1 or quadrant is Quadrant.WHOLE):
            self.quadrant = quadrant
            self.canvas.show_frame(self.frame, quadrant, self.display)
            self.changed.emit()

    def reveal(self, x: float, y: float, zoom: float) -> None:
        """Centre the view on a place, leaving the quadrant if need be."""
        if self.image and not self.quadrant.holds(np.array([[x, y]]), self.image.shape).all():
            self.show_quadrant(Quadrant.WHOLE)
        self.canvas.view.look_at(x, y, zoom)

    def next_quadrant(self) -> None:
        order = list(Quadrant)
        self.show_quadrant(order[(order.index(self.quadrant) + 1) % len(order)])

    @refusals_shown()
    def toggle_done(self) -> None:
        """Of the quadrant on show, or of all four."""
        if self.project and self.image:
            self.project.images.set_done(self.image, self.quadrant, not self.image.is_done(self.quadrant))
            self.images[self.place] = self.image = self.project.images.get(self.image.id)
            self.changed.emit()

    def set_display(self, **changes: Any) -> None:
        self.display = self.display.replace(**changes)
        if self.frame:
            self.canvas.show_frame(self.frame, self.quadrant, self.display, keep_view=True)
        self.changed.emit()

    # Settings and models

    @refusals_shown()
    def change_settings(self, **changes: Any) -> None:
        if self.project:
            self.project.settings.change(**changes)
            if "sep" in changes or changes.get("threshold", 0) is None:
                self.reload_results()

    @refusals_shown()
    def reload_results(self) -> None:
        """After a change of model or of settings."""
        analysis = None
        if self.project and self.image and self.frame:
            analysis = Analysis(self.project, self.image)
            analysis.frame = self.frame
        self.overlays.show(analysis)

    def _enter(self, project: Project | None) -> None:
        if project != self.project:
            self.save_view()
            self.image, self.overlays.compared_with = None, None
            if project:
                workspace.remember(project)
        self.project = project
        self.images = project.images.all() if project else []

    def _show(self, image: ProjectImage | None, frame: Frame | None) -> None:
        self.image, self.frame, self.quadrant = image, frame, Quadrant.WHOLE
        self.canvas.forget_markers()
        if frame is None:
            self.canvas.clear()
        else:
            self.canvas.show_frame(frame, self.quadrant, self.display)
        self.reload_results()

    def save_view(self) -> None:
        if self.project and self.image and self.frame:
            view = {"image": self.image.id, "quadrant": self.quadrant.value, "display": self.display.model_dump()}
            with suppress(*USER_ERRORS):  # A project on a read-only disk can still be looked at.
                self.project.settings.change(view=view | {"camera": self.canvas.view.state()})

    def _restore_view(self) -> None:
        view = self.project.settings.get().view if self.project else {}
        if self.image and self.frame and view.get("image") == self.image.id:
            self.display = Display.parse(view["display"])
            self.show_quadrant(Quadrant(view["quadrant"]))
            if view["camera"]:
                self.canvas.view.look_at(*view["camera"])

    @refusals_shown()
    def _on_job(self, job: Job[Any], event: Event) -> None:
        # Even a job that failed or was cancelled may have got as far as changing the project.
        if isinstance(event, Outcome) and job.project == self.project and job.changes:
            if Changes.IMAGES in job.changes:
                self.images = job.project.images.all()
            if Changes.MODEL in job.changes:
                self.reload_results()
            elif Changes.LABELS in job.changes:
                self.overlays.load_labels()
            self.changed.emit()
