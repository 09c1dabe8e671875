"""The tab for labelling."""

from pathlib import Path

from napari.utils.notifications import show_info

from nova_engine.jobs.imports import ImportLabels
from nova_engine.label_files.transfer import LABEL_FORMATS, export_labels
from nova_engine.project.labels import AreaKind, Verdict
from nova_napari.widgets.legend import Legend
from nova_napari.widgets.section import FileMode, Parts, Section, button, enable, note


class LabelTab(Section):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        editor = self.editor
        self.legend = Legend(parts)
        self.undo = button("Undo", editor.undo)
        self.redo = button("Redo", editor.redo)
        self.import_labels = button(
            "Import…", lambda: self.ask_for_path("Import labels", FileMode.ExistingFile, self._import)
        )
        file_types = f"Labels (*{' *'.join(LABEL_FORMATS)})"
        self.export_labels = button(
            "Export…", lambda: self.ask_for_path("Export labels", FileMode.AnyFile, self._export, file_types)
        )
        self.accept = button("Accept all", lambda: editor.label_selection(Verdict.SOURCE))
        self.reject = button("Reject all", lambda: editor.label_selection(Verdict.REJECT))
        self.reviewed = button("Fully reviewed", lambda: editor.mark_area(AreaKind.REVIEWED))
        self.ignore = button("Ignore area", lambda: editor.mark_area(AreaKind.IGNORED))
        self.erase = button("Erase", editor.erase)
        self.add_row(self.legend)
        self.add_row(note("Click marks a source, and right-click rejects.\nCtrl-drag selects an area:"))
        self.add_row(self.accept, self.reject, self.erase)
        self.add_row(self.reviewed, self.ignore)
        self.add_row(self.undo, self.redo, self.import_labels, self.export_labels)
        self.follow(editor.changed)

    def refresh(self) -> None:
        unselected = self.no_image or (
            None if self.editor.outline is not None else "Ctrl-drag a box on the image first."
        )
        waiting = None if self.controller.overlays.detections else "Wait for the detections."
        enable(self.accept, unselected, "Mark every detection in the selection as a source (J)")
        enable(self.reject, unselected, "Reject every detection in the selection (K)")
        enable(
            self.erase,
            None if self.editor.focus else unselected,
            "Take away the selected labels and areas, or else the last one clicked",
        )
        enable(
            self.reviewed,
            unselected or waiting,
            "What is left detected or marked here is all there is: the rest is taught as sky",
        )
        enable(self.ignore, unselected, "Leave this area out of training, the queue and exports")
        enable(self.undo, self.no_image, "Ctrl+Z")
        enable(self.redo, self.no_image, "Ctrl+Shift+Z")
        enable(
            self.import_labels,
            self.no_image,
            "Read a table, a catalogue or DS9 regions. Those that name no image go on this one.",
        )
        enable(self.export_labels, self.no_image, "Write all the labels as a table, or this image's as DS9 regions")

    def _import(self, file: Path) -> None:
        if image := self.controller.image:
            self.submit(ImportLabels(self.project, image.id, file))

    def _export(self, file: Path) -> None:
        if self.controller.project and (image := self.controller.image):
            file = file if file.suffix else file.with_suffix(".csv")
            count = export_labels(self.controller.project, file, f"#{image.id}" if file.suffix == ".reg" else None)
            show_info(f"Wrote {count} labels to {file.name}.")
