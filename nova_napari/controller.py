"""One viewer's state: the project, the image and quadrant on show, and the jobs. Widgets and gestures call this."""

from pathlib import Path

from napari.components import ViewerModel
from napari.utils.notifications import show_error, show_info
from psygnal import Signal

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.imaging.fits import Frame, read_frame
from nova_engine.imaging.quadrants import Quadrant
from nova_engine.jobs.worker import Event, Job
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import Verdict
from nova_engine.project.project import Project
from nova_engine.workflows import labelling
from nova_napari import workspace
from nova_napari.job_bridge import JobBridge
from nova_napari.layers.canvas import Canvas
from nova_napari.layers.markers import CANDIDATES, DETECTIONS, REJECTIONS, SOURCES, Marker
from nova_napari.notices import refusals_shown


class Controller:
    changed = Signal()
    job_reported = Signal(Event)

    def __init__(self, viewer: ViewerModel) -> None:
        self.canvas = Canvas(viewer)
        self.project: Project | None = None
        self.image: ProjectImage | None = None
        self.frame: Frame | None = None
        self.quadrant = Quadrant.WHOLE
        self.marked: dict[Marker, Ellipses] = {}
        """Over the whole frame. A kind is absent until it is known."""
        self._heatmap: Floats | None = None
        # Two workers, so that other images can be viewed and exported during training.
        self._viewing, self._training = JobBridge(self._on_job), JobBridge(self._on_job)

    # Projects and images

    def open_files(self, paths: list[Path]) -> None:
        for path in paths:
            with refusals_shown():
                self.open_frame(read_frame(path))

    @refusals_shown()
    def open_frame(self, frame: Frame) -> None:
        project = workspace.project_for(frame, self.project)
        earlier = workspace.labels_from_elsewhere(frame, project)
        [image] = project.images.add([frame])
        if earlier is not None:
            labelling.copy_labels(project, image, earlier)
            show_info(f"{image.file_name} brings {len(earlier.points)} of your labels from another project.")
        self._show(project, image, frame)

    @refusals_shown()
    def open_project(self, folder: Path) -> None:
        project = Project.open(folder)
        self._show(project, None, None)
        if images := project.images.all():
            self.show_image(images[0].id)

    @refusals_shown()
    def save_project_as(self, folder: Path) -> None:
        if self.project:
            copy = self.project.copy_to(folder)
            self._show(copy, self.image and copy.images.get(self.image.id), self.frame)

    def close_project(self) -> None:
        self._show(None, None, None)

    @refusals_shown()
    def show_image(self, image_id: int) -> None:
        if self.project:
            image = self.project.images.get(image_id)
            frame = None
            try:
                frame = image.read()
            finally:  # An image that cannot be read is still selected, so that it can be removed.
                self._show(self.project, image, frame)

    @refusals_shown()
    def remove_image(self) -> None:
        if self.project and self.image:
            self.project.images.remove(self.image)
            self.open_project(self.project.folder)

    def next_image(self) -> None:
        if self.project and self.image:
            ids = [image.id for image in self.project.images.all()]
            self.show_image(ids[(ids.index(self.image.id) + 1) % len(ids)])

    def show_quadrant(self, quadrant: Quadrant) -> None:
        if self.frame and min(self.frame.pixels.shape) > 1:
            self.quadrant = quadrant
            self._draw_all()

    def next_quadrant(self) -> None:
        order = list(Quadrant)
        self.show_quadrant(order[(order.index(self.quadrant) + 1) % len(order)])

    # Labels

    @refusals_shown()
    def click(self, x: float, y: float, verdict: Verdict, slack: float) -> None:
        """Label a place on the part of the frame that is on show. A click beside it does nothing."""
        on_show = self.frame and self.quadrant.holds(Ellipses.of(x, y).centres, self.frame.pixels.shape).all()
        if self.project and self.image and on_show:
            shown = [self.canvas.on_show(marker) for marker in (DETECTIONS, CANDIDATES)]
            labelling.click(self.project, self.image, x, y, verdict, shown, slack)
            self._load_labels()

    @refusals_shown()
    def undo(self) -> None:
        if self.project:
            edit = self.project.labels.undo()
            show_info(f"Undid: {edit}" if edit else "There is nothing to undo.")
            self._load_labels()

    @refusals_shown()
    def redo(self) -> None:
        if self.project:
            edit = self.project.labels.redo()
            show_info(f"Redid: {edit}" if edit else "There is nothing to redo.")
            self._load_labels()

    @refusals_shown()
    def import_labels(self, file: Path) -> None:
        if self.project:
            show_info(f"New labels: {labelling.import_labels(self.project, file)}")
            self._load_labels()

    # Jobs

    @property
    def is_training(self) -> bool:
        return bool(self._training.worker.jobs)

    def retrain(self) -> None:
        if self.project and not self.is_training:
            self._training.worker.submit(Job("retrain", self.project.folder))
            self.changed.emit()

    def cancel_training(self) -> None:
        self._training.worker.cancel()

    @refusals_shown()
    def roll_back(self) -> None:
        if self.project:
            self.project.models.roll_back()
            self._load_results(request_missing=True)
            self.changed.emit()

    def export(self, folder: Path) -> None:
        if self.project:
            self._viewing.worker.submit(Job("export", self.project.folder, {"folder": str(folder.resolve())}))

    def close(self) -> None:
        if self.is_training or any(job.task == "export" for job in self._viewing.worker.jobs):
            show_info("Closing the panel stopped its work. Your labels are saved.")
        self.close_project()
        self.shut_down()

    def shut_down(self) -> None:
        self._viewing.worker.close()
        self._training.worker.close()

    def _show(self, project: Project | None, image: ProjectImage | None, frame: Frame | None) -> None:
        if project and project != self.project:
            workspace.remember(project)
        self.project, self.image, self.frame = project, image, frame
        self.quadrant, self.marked, self._heatmap = Quadrant.WHOLE, {}, None
        self._viewing.worker.withdraw(lambda job: job.task != "export")
        if frame is None:
            self.canvas.clear()
        self._draw_all()
        self._load_labels()
        self._load_results(request_missing=True)

    def _load_labels(self) -> None:
        if self.project and self.image:
            labels = self.project.labels.on(self.image.id)
            self.marked |= {SOURCES: Ellipses.circles(labels.sources), REJECTIONS: Ellipses.circles(labels.rejections)}
            self._draw(SOURCES, REJECTIONS)

    def _load_results(self, request_missing: bool) -> None:
        """Show what the project has stored for this image and its current model."""
        if not (self.project and self.image and self.frame):
            return
        results, model = self.project.results, self.project.models.current()
        candidates, detections = results.candidates(self.image), results.detections(self.image, model)
        if candidates is not None:
            self.marked[CANDIDATES] = candidates
        if detections is not None:
            self.marked[DETECTIONS], self._heatmap = detections.accepted, results.heatmap(self.image, model)
            self.canvas.show_heatmap(self._heatmap, self.quadrant)
        self._draw(CANDIDATES, DETECTIONS)
        for task, result in (("candidates", candidates), ("detections", detections)):
            if result is None and request_missing:
                self._viewing.worker.submit(Job(task, self.project.folder, {"image": self.image.id}))

    def _draw_all(self) -> None:
        if self.frame:
            self.canvas.show_frame(self.frame.path.name, self.frame.pixels, self.quadrant)
            self.canvas.show_heatmap(self._heatmap, self.quadrant)
        self._draw(CANDIDATES, DETECTIONS, SOURCES, REJECTIONS)

    def _draw(self, *markers: Marker) -> None:
        if self.image and self.frame:
            for marker in markers:
                ellipses = self.marked.get(marker, Ellipses.of())
                self.canvas.show_markers(marker, ellipses[self.quadrant.holds(ellipses.centres, self.image.shape)])
        self.changed.emit()

    @refusals_shown()
    def _on_job(self, event: Event) -> None:
        self.job_reported.emit(event)
        if event.state == "failed":
            show_error(event.message)
        if event.state == "running":
            return
        # Even a cancelled run may have got as far as handing over its model.
        if event.job.task == "retrain" or (event.state == "done" and event.job.task != "export"):
            self._load_results(request_missing=event.job.task == "retrain")
        self.changed.emit()
