"""The tab for photometry, exports and completeness."""

from pathlib import Path

from magicgui.widgets import LineEdit
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLabel

from nova_engine.errors import NovaError
from nova_engine.jobs.catalogs import ExportCatalogs, MeasureCompleteness, SendCatalog
from nova_engine.photometry.settings import Photometry
from nova_napari.notices import refusals_shown
from nova_napari.widgets.section import FileMode, Parts, Section, button, check_box, combo_box, enable, note

_FORMATS = {
    "FITS table": "fits",
    "DS9 regions": "reg",
    "ECSV": "ecsv",
    "CSV": "csv",
    "VOTable": "vot",
    "FITS_LDAC": "ldac",
}
_PLOT_WIDTH = 230


class ExportTab(Section):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.numbers = {name: LineEdit() for name in Photometry.model_fields}
        for name, field in self.numbers.items():
            field.native.editingFinished.connect(lambda name=name: self._set(name))
        self.format = combo_box(list(_FORMATS.items()))
        self.model_only = check_box("Model alone")
        self.combined = check_box("One file for all")
        self.export = button(
            "Export…", lambda: self.ask_for_path("Export to a folder", FileMode.Directory, self._export)
        )
        self.send = button("Send by SAMP", lambda: self.submit(SendCatalog(self.project, self.image.id)))
        self.completeness = button(
            "Completeness…",
            lambda: self.ask_for_path("Where to write the table and plot", FileMode.Directory, self._measure),
        )
        self.limits, self.plot = note(), QLabel()
        self.plot.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.add_row("Gain", self.numbers["gain"], "Zero point", self.numbers["zero_point"])
        self.add_row("Saturation", self.numbers["saturation"], "Aperture", self.numbers["aperture"])
        self.add_row(self.model_only, self.combined)
        self.add_row(self.format, self.export)
        self.add_row(self.send, self.completeness)
        self.add_row(self.limits)
        self.add_row(self.plot)

    def refresh(self) -> None:
        project, frame = self.controller.project, self.controller.frame
        given = project.settings.get().photometry if project else Photometry()
        from_header = Photometry().completed_from(frame.header) if frame else given
        for name, field in self.numbers.items():
            enable(
                field,
                self.no_image,
                "The aperture's diameter, in pixels"
                if name == "aperture"
                else "If empty, each image's header is asked",
            )
            field.native.setPlaceholderText(
                "unknown" if (known := getattr(from_header, name)) is None else f"{known:g}"
            )
            if not field.native.hasFocus():
                field.value = "" if (value := getattr(given, name)) is None else f"{value:.10g}"
        enable(self.export, self.no_image, "Write a catalogue for each image, with your verdicts applied")
        enable(self.model_only, self.no_image, "List the model's detections, and apply no verdict")
        enable(self.combined, self.no_image, "Write one table for the whole project")
        enable(self.send, self.no_image, "Send this image's catalogue to TOPCAT or DS9")
        enable(self.completeness, self.no_image, "Inject stars into this image, and see how many Nova and SEP recover")

    @refusals_shown()
    def _set(self, name: str) -> None:
        text = self.numbers[name].value.strip()
        try:
            value = float(text) if text else Photometry.model_fields[name].default
        except ValueError:
            raise NovaError(f"The {name.replace('_', ' ')} '{text}' is not a number. Write it like 1234.5.") from None
        self.controller.change_settings(photometry={name: value})

    def _export(self, folder: Path) -> None:
        self.submit(ExportCatalogs(self.project, folder, self.format.value, self.model_only.value, self.combined.value))

    def _measure(self, folder: Path) -> None:
        if not (image := self.controller.image):
            return

        def show(words: str) -> None:
            self.limits.setText(f"{image.name}. {words}")
            picture = QPixmap(str(folder / f"{image.name}.completeness.png"))
            self.plot.setPixmap(picture.scaledToWidth(_PLOT_WIDTH, Qt.TransformationMode.SmoothTransformation))

        self.submit(MeasureCompleteness(self.project, image.id, folder), show)
