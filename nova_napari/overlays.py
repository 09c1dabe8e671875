"""What is known about the image on show, as the markers that stand for it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np
from napari.utils.colormaps.standardize_color import transform_color
from numpy.typing import NDArray
from psygnal import Signal

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.jobs.images import Detect, FindCandidates, GenerateEllipses
from nova_engine.jobs.job import Job, Lane
from nova_engine.project.analysis import Analysis, Detections
from nova_engine.project.label_ellipses import stored_ellipses
from nova_engine.project.label_store import SAME_PLACE
from nova_engine.project.labels import AreaKind, ImageLabels, Label, Square, Verdict
from nova_engine.sources import Sources
from nova_napari.background import Background
from nova_napari.jobs import Jobs
from nova_napari.layers import markers
from nova_napari.layers.canvas import Canvas
from nova_napari.layers.markers import Marker
from nova_napari.sorting import SortedDetections, StoredResults, read_results, sort_detections

_VERDICTS = {Verdict.SOURCE: markers.SOURCES, Verdict.REJECT: markers.REJECTIONS, Verdict.UNSURE: markers.UNSURE}
_AREAS = {AreaKind.REVIEWED: markers.REVIEWED, AreaKind.IGNORED: markers.IGNORED}
_ROWS_AT_ONCE, _PIXELS_AT_ONCE = 5000, 1_000_000
"""More labels or detections than this, and the results of a larger image, are read and sorted on a thread."""
_AFTER_THE_CLICK = 0.08
"""In seconds. That thread leaves the window this long to draw a click's own marker."""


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
        self._drawn: dict[Marker, Ellipses] = {}
        self._colours: Floats | None = None
        self._asked: list[object] = []
        self._all_kinds_stale = False
        self._label_reader, self._result_reader, self._sorter = Background(), Background(), Background()
        self._latest: list[Label] = []
        self._held: list[Label] = []
        canvas.settled.connect(self._draw_latest)

    def show(self, analysis: Analysis | None) -> None:
        """Start afresh, for another image, another model or other settings."""
        self.analysis, self.labels, self.detections, self.notices = analysis, None, None, None
        self.marked, self._drawn, self.listed, self._colours = {}, {}, Sources.empty(), None
        self._asked.clear()
        self._latest = []
        for background in (self._label_reader, self._result_reader, self._sorter):
            background.cancel()
        self._jobs.withdraw(Lane.VIEW)
        self._canvas.forget_markers()
        self.load_labels()
        self.load_results()
        self.changed.emit()

    def load_labels(self, changed: Label | None = None) -> None:
        """Read all the labels again, or only those round the one that has changed."""
        if not (analysis := self.analysis):
            return
        store, image = analysis.project.labels, analysis.image.id
        if changed and self.labels and not self._label_reader.is_busy:
            near = Square.round(changed.x, changed.y, 2 * SAME_PLACE)
            self._take_labels(analysis, self.labels.updated(near, store.on(image, near)))
        else:
            is_quick = (
                len(self.labels.ids if self.labels else ()) <= _ROWS_AT_ONCE and store.count_on(image) <= _ROWS_AT_ONCE
            )
            self._label_reader.run(partial(store.on, image), partial(self._take_labels, analysis), is_quick)
        self._latest += [changed] if changed else []
        self._draw_latest()

    def show_held(self, clicks: list[Label]) -> None:
        """Show the clicks that wait to be stored, in place of any that waited before."""
        self._held = clicks
        self._draw_latest()

    def load_results(self) -> None:
        """Read the candidates and the detections, and ask for those that are missing."""
        if analysis := self.analysis:
            read = partial(read_results, analysis, self.detections, self.compared_with)
            is_quick = prod(analysis.image.shape) <= _PIXELS_AT_ONCE
            self._result_reader.run(read, partial(self._take_results, analysis), is_quick)

    @property
    def is_reading(self) -> bool:
        """Whether stored results are on their way from the disk."""
        return self._result_reader.is_busy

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
            self._drawn.pop(markers.DETECTIONS, None)
            self._sort_detections()

    def generate_ellipses(self, wanted: bool) -> None:
        self.generates_ellipses = wanted
        self.load_labels()

    def compare_with(self, model: int | None) -> None:
        self.compared_with = model
        self.load_results()

    def _take_labels(self, analysis: Analysis, labels: ImageLabels) -> None:
        self.labels = labels
        self.labels_version += 1
        points = labels.points
        for verdict, marker in _VERDICTS.items():
            self._set(marker, Ellipses.circles(points[labels.verdicts == verdict]))
        for kind, marker in _AREAS.items():
            self._canvas.show_outlines(marker, [area.outline for area in labels.areas if area.kind is kind])
        self._load_ellipses(analysis, labels)
        self._draw_latest()
        self._sort_detections(pause=_AFTER_THE_CLICK)

    def _take_results(self, analysis: Analysis, stored: StoredResults) -> None:
        project, image = analysis.project, analysis.image.id
        if stored.candidates is None:
            self._request(FindCandidates(project, image), self.load_results)
        else:
            self._set(markers.CANDIDATES, stored.candidates)
        if stored.detections and not self.detections:
            self.detections = stored.detections
            self._canvas.show_heatmap(stored.detections.scored)
        self.notices = stored.notices
        if stored.detections is None or stored.notices is None:
            self._request(Detect(project, image), self.load_results)
        if stored.changes is None:
            self._request(Detect(project, image, self.compared_with), self.load_results)
        for marker, sources in zip((markers.GAINED, markers.LOST), stored.changes or (), strict=False):
            self._set(marker, sources)
        self._sort_detections(all_kinds=True)

    def _sort_detections(self, all_kinds: bool = False, pause: float = 0) -> None:
        """Work out the markers that depend on the detections. Labels change only some of the kinds."""
        self._all_kinds_stale |= all_kinds
        if labels := self.labels:
            found, candidates = self.detections, self.marked.get(markers.CANDIDATES)
            work = partial(sort_detections, found, labels, candidates, self._all_kinds_stale)
            is_quick = max(len(found.scored) if found else 0, len(labels.ids)) <= _ROWS_AT_ONCE
            self._sorter.run(work, self._take_sorted, is_quick, pause)

    def _take_sorted(self, result: SortedDetections) -> None:
        self.listed, self._all_kinds_stale = result.listed, False
        if self.detections:
            self._set(markers.DETECTIONS, self.listed, None if self._colours is None else self._colours[result.rows])
        for marker, ellipses in result.others.items():
            self._set(marker, ellipses)
        self.changed.emit()

    def _draw_latest(self) -> None:
        """Draw the clicks that their own layers do not show yet in a small one, which is quick among any number."""
        if not self._label_reader.is_busy:
            self._latest = [label for label in self._latest if self._canvas.is_stale(_VERDICTS[label.verdict])]
        image = self.analysis.image.id if self.analysis else None
        clicks = [label for label in (*self._held, *self._latest) if label.image == image]
        places = np.reshape([(label.x, label.y) for label in clicks], (-1, 2))
        colours = np.reshape([_VERDICTS[label.verdict].rgba for label in clicks], (-1, 4))
        self._canvas.show_markers(markers.LATEST, Ellipses.circles(places), colours)

    def _load_ellipses(self, analysis: Analysis, labels: ImageLabels) -> None:
        """Show the user's own ellipses at once; and if they are wanted, those of Sparse Generation when they come."""
        shapes = labels.ellipses[labels.is_source & ~np.isnan(labels.ellipses.a)]
        if self.generates_ellipses and labels.is_source.any():
            if (generated := stored_ellipses(analysis, labels)) is None:
                self._request(GenerateEllipses(analysis.project, analysis.image.id), self.load_labels, labels.checksum)
                return
            shapes = generated
        self._set(markers.SHAPES, shapes)

    def _request(self, job: Job[None], load: Callable[[], None], version: str = "") -> None:
        """Ask for a result once only, whatever comes of it."""
        # A job under way may have begun with other inputs, so its end is awaited.
        if job not in self._jobs.under_way() and (job, version) not in self._asked:
            self._asked.append((job, version))
            self._jobs.submit(job, lambda _: load())

    def _set(self, marker: Marker, ellipses: Ellipses, colours: Floats | None = None) -> None:
        earlier = self._drawn.get(marker)
        self.marked[marker] = self._drawn[marker] = ellipses
        if earlier is None or len(earlier) != len(ellipses) or not np.array_equal(earlier.columns, ellipses.columns):
            self._canvas.show_markers(marker, ellipses, colours)
