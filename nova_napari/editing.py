"""The user's labelling of the image on show, and what is selected there."""

from collections.abc import Callable
from functools import partial

import numpy as np
from psygnal import Signal

from nova_engine.annotation import editing
from nova_engine.errors import NovaError, counted
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats
from nova_engine.geometry.polygons import box_outline, inside_polygon
from nova_engine.jobs.projects import EditLabels
from nova_engine.project.analysis import Analysis
from nova_engine.project.labels import AreaKind, Label, Verdict
from nova_engine.sources import Sources
from nova_napari.controller import Controller
from nova_napari.held_clicks import HeldClicks
from nova_napari.layers import markers
from nova_napari.layers.markers import CANDIDATES, DETECTIONS, SEP_ONLY, SHAPES
from nova_napari.notices import inform, refusals_shown

_CLICKABLE = (DETECTIONS, markers.UNEXPLAINED, SEP_ONLY, CANDIDATES, markers.BELOW_THRESHOLD)
"""The markers that a click snaps to, in the order in which they are tried."""
_STORED_AT_ONCE = 2000
"""Storing more labels than this would stall the window."""
_SAME_SOURCE = 2.0
"""In pixels. It is also the size that a bare place is inspected with."""


class Editor:
    """Turns clicks and keys into edits of the project, and holds the selection and the inspected source."""

    changed, undone = Signal(), Signal()

    def __init__(self, controller: Controller) -> None:
        self._controller, self._canvas, self._overlays = controller, controller.canvas, controller.overlays
        self.outline: Floats | None = None
        """The box or lasso on the image."""
        self.selection = Sources.empty()
        """The sources that are selected, on the image, in the table or in the plot."""
        self.focus: Sources | None = None
        """The one source that is being inspected."""
        self.held = HeldClicks(controller.jobs, controller.overlays)
        self._showing: Analysis | None = None
        controller.changed.connect(self._drop_stale_selection)

    @property
    def has_selection(self) -> bool:
        return self.outline is not None or bool(self.selection)

    # Inspecting and selecting

    def inspect_at(self, x: float, y: float, drawn: bool = True) -> None:
        """Inspect the nearest ellipse that holds a place, a marked source's first; or else the bare place."""
        found = self._overlays.detections
        focus = Sources.at(Ellipses.of(x, y, _SAME_SOURCE, _SAME_SOURCE), score=0)
        for ellipses in (found.scored if found else None, self._overlays.marked.get(SHAPES)):
            if ellipses:
                distance = np.sqrt((ellipses.x - x) ** 2 + (ellipses.y - y) ** 2)  # np.hypot is many times slower.
                row = int(distance.argmin())
                if distance[row] < (DRAWN_SIGMAS * ellipses.a[row] + 1 if drawn else _SAME_SOURCE):
                    focus = ellipses[[row]] if isinstance(ellipses, Sources) else focus.with_geometry(ellipses[[row]])
        self.inspect(focus, drawn)

    def inspect(self, source: Sources | None, drawn: bool = True) -> None:
        self.focus = source
        self._canvas.show_markers(markers.FOCUS, source if source and drawn else Ellipses.empty())
        self.changed.emit()

    def select(self, outline: Floats | None) -> None:
        """Select an area of the image and the sources in it, or with None let go of the selection."""
        inside = Sources.empty()
        if outline is not None:
            inside = self._overlays.listed[inside_polygon(outline, self._overlays.listed.centres)]
        self._select(outline, inside)

    def select_sources(self, sources: Sources) -> None:
        """Select sources wherever they lie, as the plot, the table and the gallery do."""
        self._select(None, sources)

    def _select(self, outline: Floats | None, sources: Sources) -> None:
        self.outline, self.selection = outline, sources
        self._canvas.show_outlines(markers.SELECTION, [] if outline is None else [outline])
        self._canvas.show_markers(markers.SELECTED, sources if outline is None else Ellipses.empty())
        self.changed.emit()

    # Labelling one source

    @refusals_shown()
    def click(self, x: float, y: float, verdict: Verdict, slack: float) -> None:
        """Label a place on the part of the frame that is on show. A click beside it does nothing."""
        if (analysis := self._overlays.analysis) and self._canvas.view.holds(Ellipses.of(x, y)).all():
            shown = [self._canvas.on_show(marker) for marker in _CLICKABLE]
            store = partial(
                editing.click, analysis.project, analysis.image, x, y, verdict, shown, slack, analysis.frame.pixels
            )
            if self.held or self._controller.jobs.is_storing_labels:
                self.held.hold(Label(analysis.image.id, x, y, verdict), store)
                return
            self._overlays.load_labels(label := store())
            self.inspect_at(label.x, label.y, drawn=False)

    def label_focus(self, verdict: Verdict) -> None:
        if self.focus:
            self.click(self.focus.x[0], self.focus.y[0], verdict, slack=0)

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
    def split(self) -> None:
        """Split the inspected source in two."""
        if not (analysis := self._overlays.analysis) or not self.focus:
            raise NovaError("Ctrl-click the source to split first.")
        from nova_engine.annotation.blends import split  # scipy.optimize is slow to import.

        split(analysis.project, analysis.image, self.focus, analysis.frame.good_pixels)
        self.inspect(None)
        self._finish("Split the source in two.")

    # Labelling a selection

    @refusals_shown()
    def label_selection(self, verdict: Verdict) -> None:
        """Give one verdict to the selected sources. In an area whose detections are hidden, it goes to SEP's."""
        if not (analysis := self._overlays.analysis) or not self.has_selection:
            return
        project, image = analysis.project, analysis.image
        if self.outline is None:
            edit = partial(editing.label_sources, project, image, self.selection, verdict)
        else:
            kind = next((kind for kind in (DETECTIONS, CANDIDATES) if self._canvas.is_visible(kind.name)), SEP_ONLY)
            edit = partial(editing.label_all, project, image, self.outline, verdict, self._canvas.on_show(kind))
        self.edit_selection(edit, lambda count: f"Made {counted(count, 'new label')}.")

    def edit_selection(self, edit: Callable[[], int], describe: Callable[[int], str]) -> None:
        """Make an edit, let go of the selection, and tell the user of the count. A large edit goes to a worker."""
        labels, project = self._overlays.labels, self._controller.project
        earlier = np.sum(inside_polygon(self.outline, labels.points)) if labels and self.outline is not None else 0
        if project and max(len(self.selection), earlier) > _STORED_AT_ONCE:
            self._controller.jobs.submit(EditLabels(project, edit), lambda count: inform(describe(count)))
            self.select(None)
        else:
            self._finish(describe(edit()))

    @refusals_shown()
    def merge(self) -> None:
        """Merge the selected sources into one."""
        if not (analysis := self._overlays.analysis) or len(self.selection) < 2:
            raise NovaError("Ctrl-drag a box round the pieces to merge first.")
        from nova_engine.annotation.blends import merge

        merge(analysis.project, analysis.image, self.selection, analysis.frame.good_pixels)
        self._finish(f"Merged {len(self.selection)} sources into one.")

    @refusals_shown()
    def mark_area(self, kind: AreaKind) -> None:
        if (analysis := self._overlays.analysis) and self.outline is not None:
            edit = partial(
                editing.add_area, analysis.project, analysis.image, kind, self.outline, self._overlays.listed
            )
            self.edit_selection(edit, lambda n: f"Marked the {counted(n, 'detection')} left in the area." if n else "")

    @refusals_shown()
    def erase(self) -> None:
        """Erase the labels and areas in the selected area; or with none, the label of the inspected source."""
        outline = self.outline
        if outline is None and self.focus:
            outline = box_outline(self.focus.centres[0] - _SAME_SOURCE, self.focus.centres[0] + _SAME_SOURCE)
        if (analysis := self._overlays.analysis) and outline is not None:
            edit = partial(editing.erase, analysis.project, analysis.image, outline)
            self.edit_selection(edit, lambda count: f"Erased {counted(count, 'label')}.")

    # Undo

    @refusals_shown()
    def undo(self) -> None:
        if project := self._controller.project:
            edit = project.labels.undo()
            inform(f"Undid: {edit}." if edit else "There is nothing to undo.")
            self._overlays.load_labels()
            self.undone.emit()

    @refusals_shown()
    def redo(self) -> None:
        if project := self._controller.project:
            edit = project.labels.redo()
            inform(f"Redid: {edit}." if edit else "There is nothing to redo.")
            self._overlays.load_labels()

    def _finish(self, message: str) -> None:
        inform(message)
        self.select(None)
        self._overlays.load_labels()

    def _drop_stale_selection(self) -> None:
        if self._showing is not self._overlays.analysis:
            self._showing, self.focus = self._overlays.analysis, None
            self.select(None)
