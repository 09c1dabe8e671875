"""What can be done with the selection."""

from nova_engine.project.labels import AreaKind, Verdict
from nova_napari.widgets.section import Parts, Section, button, enable


class SelectionSection(Section):
    """Its buttons show only while something is selected."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        editor = self.editor
        self.accept = button("Mark all (J)", lambda: editor.label_selection(Verdict.SOURCE))
        self.reject = button("Reject all (K)", lambda: editor.label_selection(Verdict.REJECT))
        self.merge = button("Merge (M)", editor.merge)
        self.reviewed = button("Fully reviewed", lambda: editor.mark_area(AreaKind.REVIEWED))
        self.ignore = button("Ignore area", lambda: editor.mark_area(AreaKind.IGNORED))
        self.erase = button("Erase labels", editor.erase)
        self.add_row(self.accept, self.reject, self.merge)
        self.add_row(self.reviewed, self.ignore, self.erase)
        self.hide()
        editor.changed.connect(self._show_if_selected)
        self.follow(editor.changed)

    def _show_if_selected(self) -> None:
        self.setVisible(self.editor.has_selection)

    def refresh(self) -> None:
        no_area = None if self.editor.outline is not None else "This needs an area. Ctrl-drag a box on the image."
        waiting = None if self.controller.overlays.detections else "Wait for the detections."
        too_few = None if len(self.editor.selection) > 1 else "Select at least two detections."
        enable(self.accept, None, "Mark every selected detection as a source")
        enable(self.reject, None, "Reject every selected detection")
        enable(self.merge, too_few, "Make one source of the selected pieces")
        enable(self.reviewed, no_area or waiting, "Say that the area holds no sources but those outlined or marked")
        enable(self.ignore, no_area, "Leave this area out of training, review and catalogues")
        enable(self.erase, no_area, "Take away your labels and areas in the selection")
