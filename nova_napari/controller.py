"""One viewer's project, and the image on show."""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.utils.notifications import show_info
from psygnal import Signal

from nova_engine.annotation import editing
from nova_engine.display.quadrants import Quadrant
from nova_engine.errors import USER_ERRORS, counted
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.files import image_files
from nova_engine.io.frame import Frame
from nova_engine.jobs.job import Changes, Event, Job, Lane, Outcome
from nova_engine.jobs.projects import AddImages, CopyProject
from nova_engine.project.analysis import Analysis
from nova_engine.project.images import ProjectImage
from nova_engine.project.project import Project
from nova_napari import workspace
from nova_napari.jobs import Jobs
from nova_napari.keys import Keys
from nova_napari.layers.canvas import Canvas
from nova_napari.layers.display import Display
from nova_napari.layers.stack import HIDDEN_AT_FIRST
from nova_napari.loading import Loader, Request
from nova_napari.measurements import Measurements
from nova_napari.notices import inform, refusals_shown
from nova_napari.overlays import Overlays
from nova_napari.picture import Picture

OPENED_AT_ONCE = 4
"""Of more files than this, the first is shown while a worker adds the others."""


class Controller:
    """Opens projects and images, and keeps the picture and the overlays in step with them."""

    changed = Signal()

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = viewer
        self.canvas, self.jobs, self.keys, self.loader = Canvas(viewer), Jobs(), Keys(viewer), Loader()
        self.picture, self.overlays = Picture(self.canvas), Overlays(self.canvas, self.jobs)
        self.measurements = Measurements(self.overlays, self.jobs)
        self.project: Project | None = None
        self.images: list[ProjectImage] = []
        self.image: ProjectImage | None = None
        self._placements: dict[Path, Floats] = {}
        self.overlays.changed.connect(self.changed)
        self.jobs.reported.connect(self._on_job)

    @property
    def frame(self) -> Frame | None:
        return self.picture.frame

    @property
    def place(self) -> int:
        """The index of the image on show among the project's images, or -1."""
        place = bisect_left(self.images, self.image.id, key=lambda image: image.id) if self.image else len(self.images)
        return place if place < len(self.images) else -1

    # Projects

    @refusals_shown()
    def open_files(self, paths: list[Path]) -> None:
        """Open images, or folders of them."""
        if len(files := image_files(paths)) > OPENED_AT_ONCE:
            self._open_first_of(files)
            return
        for file in files:
            self.loader.load(Request.for_file(file, self.open_frame))

    def _open_first_of(self, files: list[Path]) -> None:
        """Show the first file that can be read, and have a worker add those after it."""

        def opened(frame: Frame) -> None:
            self.open_frame(frame)
            if self.project and files[1:]:
                self.jobs.submit(AddImages(self.project, tuple(file.absolute() for file in files[1:])))

        if files:
            self.loader.load(
                replace(Request.for_file(files[0], opened), otherwise=partial(self._open_first_of, files[1:]))
            )

    @refusals_shown()
    def open_frame(self, frame: Frame, placement: Floats | None = None) -> None:
        """Add a frame to a project and show it. `placement` is as for `Picture.show`."""
        project = workspace.project_for(frame, self.project)
        earlier = workspace.labels_from_elsewhere(frame, project)
        [image] = project.images.add([frame])
        if placement is not None:
            self._placements[frame.path] = placement
        reopened = project != self.project
        self._enter(project)
        if earlier is not None:
            editing.copy_labels(project, image, earlier)
            inform(f"{image.file_name} brings {counted(len(earlier.points), 'label')} from another project.")
        self._show(image, frame)
        if reopened:
            self._restore_view()
        if frame.chips > 1:
            self.jobs.submit(AddImages(project, (frame.path.absolute(),)))

    @refusals_shown()
    def open_part(self, hdu: int, plane: int) -> None:
        """Open another HDU or plane of the file on show, which joins the project as an image of its own."""
        if self.frame:
            self.loader.load(Request.for_file(self.frame.path, self.open_frame, hdu, plane))

    @refusals_shown()
    def open_project(self, folder: Path) -> None:
        project = Project.open(folder)
        self.loader.cancel()
        self._enter(project)
        self._show(None, None)
        if self.images:
            last = project.settings.get().view.get("image")
            image = next((image for image in self.images if image.id == last), self.images[0])
            self.show_image(image.id, self._restore_view)

    def save_project_as(self, folder: Path) -> None:
        """Copy the project, and go on in the copy. A worker copies the large files, so the window does not wait."""
        if project := self.project:

            def finish(_: None) -> None:
                # The labels are copied last, and here, so that none made during the wait is left behind.
                self.save_view()
                copy = project.copy_to(folder, with_files=False)
                if self.project == project:
                    self.open_project(copy.folder)
                inform(f"Saved the project as {copy.folder.name}.")

            self.jobs.submit(CopyProject(project, folder.absolute()), finish)

    def close_project(self) -> None:
        self.loader.cancel()
        self._enter(None)
        self._show(None, None)

    def close(self) -> None:
        if self.jobs.under_way(Lane.TRAINING, Lane.LABELS, Lane.GENERAL):
            show_info("Closing the panel stopped its work. Your labels are saved.")
        self.close_project()
        self.canvas.stack.remove_cleared()
        self.jobs.close()

    # Images and quadrants

    @refusals_shown()
    def show_image(self, image_id: int, then: Callable[[], object] = lambda: None) -> None:
        """Show one of the project's images, and call `then` once it is on show."""

        def show(frame: Frame) -> None:
            self._show(image, frame)
            then()

        if self.project:
            image = self.project.images.get(image_id)
            # An image that cannot be read is still selected, so that it can be removed.
            self.read_image(image, show, partial(self._show, image, None))

    def read_image(
        self, image: ProjectImage, then: Callable[[Frame], object], otherwise: Callable[[], object] = lambda: None
    ) -> None:
        """Read one of the project's images, unless the user asks for another meanwhile."""
        self.loader.load(Request(image.file_name, image.read, then, otherwise, only_to_show=True))

    @refusals_shown()
    def remove_image(self) -> None:
        if self.project and self.image:
            self.project.images.remove(self.image)
            self.open_project(self.project.folder)

    def show_quadrant(self, quadrant: Quadrant) -> None:
        self.picture.show_quadrant(quadrant)

    def next_quadrant(self) -> None:
        order = list(Quadrant)
        self.show_quadrant(order[(order.index(self.picture.quadrant) + 1) % len(order)])

    def reveal(self, x: float, y: float, zoom: float) -> None:
        """Centre the view on a place, leaving the quadrant if need be."""
        if self.image and not self.picture.quadrant.holds(np.array([[x, y]]), self.image.shape).all():
            self.show_quadrant(Quadrant.WHOLE)
        self.canvas.view.look_at(x, y, zoom)

    @refusals_shown()
    def toggle_done(self) -> None:
        """Note the quadrant on show, or all four, as finished or as not finished."""
        if self.project and self.image:
            quadrant = self.picture.quadrant
            self.project.images.set_done(self.image, quadrant, not self.image.is_done(quadrant))
            self.images[self.place] = self.image = self.project.images.get(self.image.id)
            self.changed.emit()

    # Settings and models

    @refusals_shown()
    def change_settings(self, **changes: Any) -> None:
        """Change settings of the project that its detections or candidates depend on."""
        if self.project:
            self.project.settings.change(**changes)
            self.reload_results()

    @refusals_shown()
    def reload_results(self) -> None:
        """Read the image's results again, after a change of model or of settings."""
        analysis = None
        if self.project and self.image and self.frame:
            analysis = Analysis(self.project, self.image)
            analysis.frame = self.frame
        if self.picture.substitute:
            self.picture.show_instead(None)
        self.overlays.show(analysis)

    def save_view(self) -> None:
        if self.project and self.image and self.frame:
            view = {
                "image": self.image.id,
                "quadrant": self.picture.quadrant.value,
                "display": self.picture.display.model_dump(),
                "camera": self.canvas.view.state(),
                "hidden": sorted(self.canvas.hidden),
            }
            with suppress(*USER_ERRORS):  # A project on a read-only disk can still be looked at.
                self.project.settings.change(view=view)

    def _restore_view(self) -> None:
        view = self.project.settings.get().view if self.project else {}
        self.canvas.hide_only(set(view.get("hidden", HIDDEN_AT_FIRST)))
        if self.image and self.frame and view.get("image") == self.image.id:
            display, quadrant = Display.parse(view["display"]), Quadrant(view["quadrant"])
            if (display, quadrant) != (self.picture.display, self.picture.quadrant):
                self.picture.display = display
                self.show_quadrant(quadrant)
            if view["camera"]:
                self.canvas.view.look_at(*view["camera"])

    def _enter(self, project: Project | None) -> None:
        if project != self.project:
            self.save_view()
            self.image, self.overlays.compared_with, self.picture.display = None, None, Display()
            inform("")
            if project:
                workspace.remember(project)
        self.project = project
        self.images = project.images.all() if project else []

    def _show(self, image: ProjectImage | None, frame: Frame | None) -> None:
        self.image = image
        self.canvas.forget_markers()
        self.picture.show(frame, self._placements.get(frame.path) if frame else None)
        self.reload_results()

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
