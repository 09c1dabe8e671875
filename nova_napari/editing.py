"""The user's labelling of the image on show, and what is selected there."""

import numpy as np
from napari.utils.notifications import show_info
from psygnal import Signal

from nova_engine.annotation import editing
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats
from nova_engine.geometry.polygons import box_outline, inside_polygon
from nova_engine.project.analysis import Analysis
from nova_engine.project.labels import AreaKind, Label, Verdict
from nova_engine.sources import Sources
from nova_napari.controller import Controller
from nova_napari.layers.markers import CANDIDATES, DETECTIONS, FOCUS, PSEUDO_LABELS, SELECTION, SHAPES
from nova_napari.notices import refusals_shown


class Editor:
    changed, undone = Signal(), Signal()

    def __init__(self, controller: Controller) -> None:
        self._controller, self._canvas, self._overlays = controller, controller.canvas, controller.overlays
        self.outline: Floats | None = None
        """The box or lasso."""
        self.selection = Sources.empty()
        """The sources that are selected, on the image, in the table or in the plot."""
        self.focus: Sources | None = None
        """The one source that is being inspected."""
        self._showing: Analysis | None = None
        controller.changed.connect(self._drop_stale_selection)

    @refusals_shown()
    def click(self, x: float, y: float, verdict: Verdict, slack: float) -> None:
        """Label a place on the part of the frame that is on show. A click beside it does nothing."""
        analysis = self._overlays.analysis
        if analysis and self._controller.quadrant.holds(np.array([[x, y]]), analysis.image.shape).all():
            shown = [self._canvas.on_show(marker) for marker in (DETECTIONS, CANDIDATES, PSEUDO_LABELS)]
            label = editing.click(analysis.project, analysis.image, x, y, verdict, shown, slack, analysis.frame.pixels)
            self._overlays.load_labels(label)
            self.inspect_at(label.x, label.y, drawn=False)

    def inspect_at(self, x: float, y: float, drawn: bool = True) -> None:
        """The nearest ellipse that holds the place, a marked source's first; or else the bare place."""
        found = self._overlays.detections
        focus = Sources.at(Ellipses.of(x, y, 2, 2), score=0)
        for ellipses in (found.scored if found else None, self._overlays.marked.get(SHAPES)):
            if ellipses:
                distance = np.hypot(ellipses.x - x, ellipses.y - y)
                if distance[row := int(distance.argmin())] < (DRAWN_SIGMAS * ellipses.a[row] + 1 if drawn else 2):
                    focus = ellipses[[row]] if isinstance(ellipses, Sources) else focus.with_geometry(ellipses[[row]])
        self.inspect(focus, drawn)

    def inspect(self, source: Sources | None, drawn: bool = True) -> None:
        self.focus = source
        self._canvas.show_markers(FOCUS, source if source and drawn else Ellipses.empty())
        self.changed.emit()

    def select(self, outline: Floats | None) -> None:
        self.outline = outline
        shown = self._overlays.detections.accepted if self._overlays.detections else Sources.empty()
        self.selection = Sources.empty() if outline is None else shown[inside_polygon(outline, shown.centres)]
        self._canvas.show_outlines(SELECTION, [] if outline is None else [outline])
        self.changed.emit()

    def select_sources(self, sources: Sources) -> None:
        """Select sources wherever they lie, as the plot, the table and the gallery do."""
        self.select(None)
        self.selection = sources
        self.changed.emit()

    def label_focus(self, verdict: Verdict) -> None:
        if self.focus:
            self.click(self.focus.x[0], self.focus.y[0], verdict, slack=0)

    @refusals_shown()
    def label_selection(self, verdict: Verdict) -> None:
        """Its detections; or where those are hidden, its candidates."""
        if (analysis := self._overlays.analysis) and self.outline is not None:
            shown = self._canvas.on_show(DETECTIONS if self._canvas.is_visible(DETECTIONS.name) else CANDIDATES)
            show_info(
                f"New labels: {editing.label_all(analysis.project, analysis.image, self.outline, verdict, shown)}"
            )
            self._done_with_selection()

    @refusals_shown()
    def mark_area(self, kind: AreaKind) -> None:
        if (analysis := self._overlays.analysis) and self.outline is not None:
            detected = self._overlays.marked.get(DETECTIONS, Ellipses.empty())
            if count := editing.add_area(analysis.project, analysis.image, kind, self.outline, detected):
                show_info(f"The {count} detections left in the area are now marked sources.")
            self._done_with_selection()

    @refusals_shown()
    def erase(self) -> None:
        """The labels and areas in the selection; or with none, the label of the source that is inspected."""
        outline = self.outline
        if outline is None and self.focus:
            outline = box_outline(self.focus.centres[0] - 2, self.focus.centres[0] + 2)
        if (analysis := self._overlays.analysis) and outline is not None:
            show_info(f"Erased: {editing.erase(analysis.project, analysis.image, outline)}")
            self._done_with_selection()

    @refusals_shown()
    def set_ellipse(self, ellipse: Ellipses) -> None:
        """Mark the inspected source with this ellipse, in place of any label that it has."""
        if (analysis := self._overlays.analysis) and self.focus:
            editing.reshape(analysis.project, analysis.image, self.focus, ellipse)
            self._overlays.load_labels()
            self.inspect(self.focus.with_geometry(ellipse))

    @refusals_shown()
    def store(self, label: Label) -> None:
        if analysis := self._overlays.analysis:
            editing.store(analysis.project, analysis.image, label)
            self._overlays.load_labels(label)

    @refusals_shown()
    def undo(self) -> None:
        if project := self._controller.project:
            edit = project.labels.undo()
            show_info(f"Undid: {edit}" if edit else "There is nothing to undo.")
            self._overlays.load_labels()
            self.undone.emit()

    @refusals_shown()
    def redo(self) -> None:
        if project := self._controller.project:
            edit = project.labels.redo()
            show_info(f"Redid: {edit}" if edit else "There is nothing to redo.")
            self._overlays.load_labels()

    def _done_with_selection(self) -> None:
        self.select(None)
        self._overlays.load_labels()

    def _drop_stale_selection(self) -> None:
        if self._showing is not self._overlays.analysis:
            self._showing, self.outline, self.focus = self._overlays.analysis, None, None
            self.changed.emit()
