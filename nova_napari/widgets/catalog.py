"""Exporting the catalogues."""

from qtpy.QtWidgets import QFileDialog

from nova_engine.jobs.worker import Event
from nova_napari.controller import Controller
from nova_napari.widgets.section import NO_IMAGE, Section, button, enable, note


class CatalogSection(Section):
    def __init__(self, controller: Controller) -> None:
        super().__init__("Catalogue", controller)
        self.export, self.status = button("Export FITS tables…", self._ask_for_folder), note()
        self.add_row(self.export)
        self.add_row(self.status)
        controller.job_reported.connect(self._show_job)

    def refresh(self) -> None:
        purpose = "One table for each image: the detections, with your verdicts applied"
        enable(self.export, None if self.controller.project else NO_IMAGE, purpose)

    def _show_job(self, event: Event) -> None:
        if event.job.task == "export":
            self.status.setText(event.message)

    def _ask_for_folder(self) -> None:
        self.ask_for_paths(
            "Export to a folder", QFileDialog.FileMode.Directory, lambda paths: self.controller.export(paths[0])
        )
