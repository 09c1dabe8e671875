"""What is known about the image on show, as the markers that stand for it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from psygnal import Signal

from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.matching import pair_up
from nova_engine.jobs.images import Detect, FindCandidates, GenerateEllipses
from nova_engine.jobs.job import Job, Lane
from nova_engine.network.encoding import reach
from nova_engine.project.analysis import Analysis, Detections
from nova_engine.project.label_ellipses import stored_ellipses
from nova_engine.project.label_store import SAME_PLACE
from nova_engine.project.labels import AreaKind, ImageLabels, Label, Square, Verdict
from nova_napari.jobs import Jobs
from nova_napari.layers import markers
from nova_napari.layers.canvas import Canvas
from nova_napari.layers.markers import CANDIDATES, DETECTIONS, GAINED, LOST, PSEUDO_LABELS, SHAPES, Marker


class Overlays:
    """Reads what the project has stored, and asks a worker for what it has not."""

    changed = Signal()

    def __init__(self, canvas: Canvas, jobs: Jobs) -> None:
        self._canvas, self._jobs = canvas, jobs
        self.analysis: Analysis | None = None
        self.labels: ImageLabels | None = None
        self.detections: Detections | None = None
        self.marked: dict[Marker, Ellipses] = {}
        """Over the whole frame. A kind is absent until it is known."""
        self.generates_ellipses = False
        self.compared_with: int | None = None
        """The number of another model, against which gains and losses are shown."""
        self._asked: list[object] = []

    def show(self, analysis: Analysis | None) -> None:
        """Of another image, another model, or other settings."""
        self.analysis, self.labels, self.detections, self.marked = analysis, None, None, {}
        self._asked.clear()
        self._jobs.workers[Lane.VIEW].withdraw()
        self._canvas.forget_markers()
        self.load_labels()
        self.load_results()

    def load_labels(self, changed: Label | None = None) -> None:
        """All of them, or those round the one that has changed."""
        if analysis := self.analysis:
            near = Square.round(changed.x, changed.y, 2 * SAME_PLACE) if changed and self.labels else None
            labels = analysis.project.labels.on(analysis.image.id, near)
            self.labels = labels = self.labels.updated(near, labels) if near and self.labels else labels
            kinds = {
                Verdict.SOURCE: markers.SOURCES,
                Verdict.REJECT: markers.REJECTIONS,
                Verdict.UNSURE: markers.UNSURE,
            }
            points = labels.points
            for verdict, marker in kinds.items():
                self._set(marker, Ellipses.circles(points[labels.verdicts == verdict]))
            for kind, marker in ((AreaKind.REVIEWED, markers.REVIEWED), (AreaKind.IGNORED, markers.IGNORED)):
                self._canvas.show_outlines(marker, [area.outline for area in labels.areas if area.kind is kind])
            self._load_ellipses(analysis, labels)
        self.changed.emit()

    def load_results(self) -> None:
        if analysis := self.analysis:
            if CANDIDATES not in self.marked:
                if (candidates := analysis.stored_candidates()) is None:
                    self._request(FindCandidates(analysis.project, analysis.image.id), self.load_results)
                else:
                    self._set(CANDIDATES, candidates)
            if self.detections is None:
                self.detections = analysis.stored_detections()
                if self.detections is None:
                    self._request(Detect(analysis.project, analysis.image.id), self.load_results)
                else:
                    self._canvas.show_heatmap(self.detections.scored)
                    self.set_threshold(self.detections.threshold)
            self._load_comparison(analysis)
        self.changed.emit()

    def set_threshold(self, threshold: float) -> None:
        if self.detections:
            self.detections = found = replace(self.detections, threshold=threshold)
            self._set(DETECTIONS, found.accepted)
            self._set(PSEUDO_LABELS, found.scored[found.scored.score < threshold])
            self.changed.emit()

    def show_classes(self, names: NDArray[np.str_], colours: dict[str, str]) -> None:
        """Colour the outlines by class. `names` has an entry for each row of `detections.scored`."""
        self.class_names, self.class_colours = names, colours

    def generate_ellipses(self, wanted: bool) -> None:
        self.generates_ellipses = wanted
        self.load_labels()

    def compare_with(self, model: int | None) -> None:
        self.compared_with = model
        self.load_results()

    def _load_ellipses(self, analysis: Analysis, labels: ImageLabels) -> None:
        """The user's own at once; and if they are wanted, those of Sparse Generation when they come."""
        shapes = labels.ellipses[labels.is_source & ~np.isnan(labels.ellipses.a)]
        if self.generates_ellipses and labels.is_source.any():
            if (generated := stored_ellipses(analysis, labels)) is None:
                self._request(GenerateEllipses(analysis.project, analysis.image.id), self.load_labels, labels.checksum)
                return
            shapes = generated
        self._set(SHAPES, shapes)

    def _load_comparison(self, analysis: Analysis) -> None:
        gained = lost = Ellipses.empty()
        if self.compared_with is not None and self.detections:
            other = Analysis(analysis.project, analysis.image, analysis.project.models.get(self.compared_with).path)
            if (theirs := other.stored_detections()) is None:
                self._request(Detect(analysis.project, analysis.image.id, self.compared_with), self.load_results)
            else:
                ours, old = self.detections.accepted, theirs.accepted
                partner = pair_up(reach(old), ours.centres)
                gained = ours[partner < 0]
                lost = old[~np.isin(range(len(old)), partner)]
        self._set(GAINED, gained)
        self._set(LOST, lost)

    def _request(self, job: Job[None], load: Callable[[], None], version: str = "") -> None:
        """Once only, whatever comes of it. A job under way may have begun with other inputs, so its end is awaited."""
        if job not in self._jobs.under_way() and (job, version) not in self._asked:
            self._asked.append((job, version))
            self._jobs.submit(job, lambda _: load())

    def _set(self, marker: Marker, ellipses: Ellipses) -> None:
        earlier, self.marked[marker] = self.marked.get(marker), ellipses
        if earlier is None or len(earlier) != len(ellipses) or not np.array_equal(earlier.columns, ellipses.columns):
            self._canvas.show_markers(marker, ellipses)
