"""The line that says what to do next, and the notices about the frame."""

from qtpy.QtWidgets import QScrollArea

from nova_engine.detection.unexplained import unexplained_notices
from nova_engine.errors import counted
from nova_engine.jobs.job import Lane
from nova_napari.layers.markers import UNEXPLAINED
from nova_napari.layers.stack import FRAME
from nova_napari.widgets.section import Parts, Section, button, keep_two_lines, keyless, note

LABELS_WORTH_LEARNING = 5
"""With fewer labels than this, Retrain seldom changes anything."""
_NOTICES_HEIGHT = 84


class GuideSection(Section):
    """Says what to do next, and folds out the notices about the frame."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.next_step, self.notices = note(), note()
        self.warning = button("", self._toggle_notices)
        self.warning.native.setStyleSheet("color: #e69f00; text-align: left; background: transparent; padding: 0")
        self._pane = keyless(QScrollArea())
        self._pane.setWidgetResizable(True)
        self._pane.setWidget(self.notices)
        self._pane.setFixedHeight(_NOTICES_HEIGHT)
        self._pane.hide()
        for widget in (self.next_step, self.warning, self._pane):
            self.add_row(widget)
        controller = self.controller
        for part in (self.editor, self.reviewer, controller.canvas, controller.loader):
            self.follow(part.changed)
        self.follow(controller.jobs.started_or_ended)

    def refresh(self) -> None:
        self.next_step.setText(self._next_step())
        keep_two_lines(self.next_step)
        notices = self._notices()
        self.notices.setText("\n".join(notices))
        self.warning.text = (
            f"{'▾' if self._pane.isVisible() else '▸'} {counted(len(notices), 'notice')} about this image"
        )
        self.warning.tooltip = "\n".join(notices)
        self.warning.native.setVisible(bool(notices))
        if not notices:
            self._pane.hide()

    def _toggle_notices(self) -> None:
        self._pane.setVisible(not self._pane.isVisible())
        self.controller.canvas.set_visible(UNEXPLAINED.name, self._pane.isVisible())
        self.refresh()

    def _notices(self) -> list[str]:
        frame, overlays = self.controller.frame, self.controller.overlays
        notices = [*(frame.notices if frame else ()), *(overlays.notices or ())]
        if overlays.detections:
            notices += unexplained_notices(len(overlays.marked.get(UNEXPLAINED, ())), len(overlays.listed))
        return list(dict.fromkeys(notices))

    def _next_step(self) -> str:
        controller = self.controller
        if controller.loader.under_way:
            return "Reading the image…"
        if not controller.project or not controller.image:
            return "No image is on show. Choose one above, or open one."
        if not controller.frame:
            return "This image cannot be read. Restore its file, or choose Project > Remove this image."
        if FRAME not in controller.canvas.stack.layers or not controller.canvas.is_visible(FRAME):
            return "The image's layer is hidden or deleted. Choose the image above to bring it back."
        if not controller.overlays.detections:
            working = controller.jobs.under_way(Lane.VIEW) or controller.overlays.is_reading
            return "Finding the sources…" if working else "Detection has stopped. Choose the image above to try again."
        if controller.jobs.under_way(Lane.TRAINING):
            return "Nova is learning from your labels. You can go on labelling meanwhile."
        if self.editor.has_selection:
            return f"{counted(len(self.editor.selection), 'source')} selected. J marks, K rejects, a click lets go."
        if (case := self.reviewer.question) and case.classes:
            return "What is the source between the blue ticks? Press its class's key, or K if it is no source."
        if case:
            return "Is there a source between the blue ticks? Press J for yes, K for no, or U if you cannot tell."
        labels = controller.overlays.labels
        if not labels or not len(labels.ids):
            return "Click a source that Nova missed. Right-click a false detection. Ctrl-click to inspect."
        if len(labels.ids) < LABELS_WORTH_LEARNING:
            return "Correct a few more, or press G to have Nova show you its likely mistakes."
        if not controller.project.models.in_use().number:
            return "When the mistakes that you can see are labelled, press Retrain in the Learn tab."
        return "Correct what is still wrong and retrain, or export the catalogues in the Measure tab."
