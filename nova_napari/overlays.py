"""What is known about the image on show, as the markers that stand for it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from napari.utils.colormaps.standardize_color import transform_color
from numpy.typing import NDArray
from psygnal import Signal
from qtpy.QtCore import QTimer

from nova_engine.detection.unexplained import unexplained_light
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.matching import inside_any, pair_up
from nova_engine.jobs.images import Detect, FindCandidates, GenerateEllipses, stored_notices
from nova_engine.jobs.job import Job, Lane
from nova_engine.network.encoding import reach
from nova_engine.project.analysis import Analysis, Detections
from nova_engine.project.curation import labels_of
from nova_engine.project.label_ellipses import stored_ellipses
from nova_engine.project.label_store import SAME_PLACE
from nova_engine.project.labels import AreaKind, ImageLabels, Label, Square, Verdict
from nova_engine.sources import Sources
from nova_napari.jobs import Jobs
from nova_napari.layers import markers
from nova_napari.layers.canvas import Canvas
from nova_napari.layers.markers import Marker

_VERDICTS = {Verdict.SOURCE: markers.SOURCES, Verdict.REJECT: markers.REJECTIONS, Verdict.UNSURE: markers.UNSURE}
_AREAS = {AreaKind.REVIEWED: markers.REVIEWED, AreaKind.IGNORED: markers.IGNORED}
_SORTED_AT_ONCE, _AFTER_THE_CLICK_MS = 5000, 50
"""Among more detections than this, a click's own marker is drawn before the outlines are brought up to date."""


class Overlays:
    """Reads what the project has stored, and asks a worker for what it has not."""

    changed = Signal()

    def __init__(self, canvas: Canvas, jobs: Jobs) -> None:
        self._canvas, self._jobs = canvas, jobs
        self.analysis: Analysis | None = None
        self.labels: ImageLabels | None = None
        self.labels_version = 0
        """Counts the times that the labels were read."""
        self.detections: Detections | None = None
        self.listed = Sources.empty()
        """The detections that the user has not rejected."""
        self.notices: list[str] | None = None
        self.marked: dict[Marker, Ellipses] = {}
        """The markers over the whole frame. A kind is absent until it is known."""
        self.class_colours: dict[str, str] = {}
        self.generates_ellipses = False
        self.compared_with: int | None = None
        """The number of another model, against which gains and losses are shown."""
        self._colours: Floats | None = None
        self._asked: list[object] = []
        self._later = QTimer()
        self._later.setSingleShot(True)
        self._later.timeout.connect(self._sort_detections)

    def show(self, analysis: Analysis | None) -> None:
        """Start afresh, for another image, another model or other settings."""
        self.analysis, self.labels, self.detections, self.notices = analysis, None, None, None
        self.marked, self.listed, self._colours = {}, Sources.empty(), None
        self._asked.clear()
        self._jobs.withdraw(Lane.VIEW)
        self._canvas.forget_markers()
        self.load_labels()
        self.load_results()

    def load_labels(self, changed: Label | None = None) -> None:
        """Read all the labels again, or only those round the one that has changed."""
        if analysis := self.analysis:
            near = Square.round(changed.x, changed.y, 2 * SAME_PLACE) if changed and self.labels else None
            labels = analysis.project.labels.on(analysis.image.id, near)
            self.labels = labels = self.labels.updated(near, labels) if near and self.labels else labels
            self.labels_version += 1
            points = labels.points
            for verdict, marker in _VERDICTS.items():
                self._set(marker, Ellipses.circles(points[labels.verdicts == verdict]))
            for kind, marker in _AREAS.items():
                self._canvas.show_outlines(marker, [area.outline for area in labels.areas if area.kind is kind])
            self._load_ellipses(analysis, labels)
            if self.detections and len(self.detections.scored) > _SORTED_AT_ONCE:
                self._later.start(_AFTER_THE_CLICK_MS)
            elif self.detections:
                self._sort_detections()
                return
        self.changed.emit()

    def load_results(self) -> None:
        if analysis := self.analysis:
            project, image = analysis.project, analysis.image.id
            if markers.CANDIDATES not in self.marked:
                if (candidates := analysis.stored_candidates()) is None:
                    self._request(FindCandidates(project, image), self.load_results)
                else:
                    self._set(markers.CANDIDATES, candidates)
            if self.detections is None:
                self.detections = analysis.stored_detections()
                if self.detections:
                    self._canvas.show_heatmap(self.detections.scored)
            self.notices = stored_notices(analysis)
            if self.detections is None or self.notices is None:
                self._request(Detect(project, image), self.load_results)
            self._load_comparison(analysis)
        self._sort_detections(all_kinds=True)

    def set_threshold(self, threshold: float) -> None:
        if self.detections:
            self.detections = replace(self.detections, threshold=threshold)
            self._sort_detections(all_kinds=True)

    def show_classes(self, names: NDArray[np.str_], colours: dict[str, str]) -> None:
        """Colour the outlines by class. `names` has an entry for each row of `detections.scored`."""
        rgba = markers.DETECTIONS.rgba.repeat(len(names), axis=0)
        for name, colour in colours.items():
            rgba[names == name] = transform_color(colour)
        self.class_colours = colours
        is_new = self._colours is None or not np.array_equal(rgba, self._colours)
        if is_new and self.detections and len(names) == len(self.detections.scored):
            self._colours = rgba
            self.marked.pop(markers.DETECTIONS, None)
            self._sort_detections()

    def generate_ellipses(self, wanted: bool) -> None:
        self.generates_ellipses = wanted
        self.load_labels()

    def compare_with(self, model: int | None) -> None:
        self.compared_with = model
        self.load_results()

    def _sort_detections(self, all_kinds: bool = False) -> None:
        """Work out the markers that depend on the detections. Labels change only some of the kinds."""
        candidates, accepted = self.marked.get(markers.CANDIDATES), Sources.empty()
        if (found := self.detections) and (labels := self.labels):
            rows = np.flatnonzero(is_accepted := found.scored.score >= found.threshold)
            accepted = found.scored[rows]
            if len(labels.rejections):
                rows = rows[np.append(labels.verdicts, "")[labels_of(accepted, labels)] != Verdict.REJECT]
            self.listed = found.scored[rows]
            self._set(markers.DETECTIONS, self.listed, None if self._colours is None else self._colours[rows])
            if all_kinds:
                self._set(markers.BELOW_THRESHOLD, found.scored[~is_accepted])
            light = unexplained_light(found.scored, found.threshold)
            self._set(markers.UNEXPLAINED, light[labels_of(light, labels) < 0] if light else light)
        if all_kinds and candidates is not None:
            self._set(markers.SEP_ONLY, candidates[~inside_any(reach(accepted), candidates.centres)])
        self.changed.emit()

    def _load_ellipses(self, analysis: Analysis, labels: ImageLabels) -> None:
        """Show the user's own ellipses at once; and if they are wanted, those of Sparse Generation when they come."""
        shapes = labels.ellipses[labels.is_source & ~np.isnan(labels.ellipses.a)]
        if self.generates_ellipses and labels.is_source.any():
            if (generated := stored_ellipses(analysis, labels)) is None:
                self._request(GenerateEllipses(analysis.project, analysis.image.id), self.load_labels, labels.checksum)
                return
            shapes = generated
        self._set(markers.SHAPES, shapes)

    def _load_comparison(self, analysis: Analysis) -> None:
        gained = lost = Ellipses.empty()
        if self.compared_with is not None and self.detections:
            other = Analysis(analysis.project, analysis.image, analysis.project.models.get(self.compared_with).path)
            if (theirs := other.stored_detections()) is None:
                self._request(Detect(analysis.project, analysis.image.id, self.compared_with), self.load_results)
                return
            ours, old = self.detections.accepted, theirs.accepted
            partner = pair_up(reach(old), ours.centres)
            gained, lost = ours[partner < 0], old[~np.isin(range(len(old)), partner)]
        self._set(markers.GAINED, gained)
        self._set(markers.LOST, lost)

    def _request(self, job: Job[None], load: Callable[[], None], version: str = "") -> None:
        """Ask for a result once only, whatever comes of it."""
        # A job under way may have begun with other inputs, so its end is awaited.
        if job not in self._jobs.under_way() and (job, version) not in self._asked:
            self._asked.append((job, version))
            self._jobs.submit(job, lambda _: load())

    def _set(self, marker: Marker, ellipses: Ellipses, colours: Floats | None = None) -> None:
        earlier, self.marked[marker] = self.marked.get(marker), ellipses
        if earlier is None or len(earlier) != len(ellipses) or not np.array_equal(earlier.columns, ellipses.columns):
            self._canvas.show_markers(marker, ellipses, colours)
