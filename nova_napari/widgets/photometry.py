"""The photometry settings, and the catalogues and completeness that are measured with them."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from nova_engine.jobs.catalogs import ExportCatalogs, MeasureCompleteness, SendCatalog
from nova_engine.photometry.settings import Photometry
from nova_engine.project.settings import PER_IMAGE
from nova_napari.layers.markers import DETECTIONS, SEP_ONLY
from nova_napari.widgets.forms import SettingsForm
from nova_napari.widgets.plots import still_plot
from nova_napari.widgets.section import FileMode, Parts, Section, button, check_box, combo_box, enable, note

_FORMATS = {
    "FITS table": "fits",
    "DS9 regions": "reg",
    "ECSV": "ecsv",
    "CSV": "csv",
    "VOTable": "vot",
    "FITS_LDAC": "ldac",
}
_CARDS = {"gain": "GAIN", "zero_point": "MAGZERO", "saturation": "SATURATE"}
"""The cards in which a catalogue states the values that it was measured with."""
_LABELS = {"gain": "Gain (e-/pixel unit)", "zero_point": "Zero point (mag)", "aperture": "Aperture diameter (px)"}
_PLOT_HEIGHT = 150


class PhotometrySection(Section):
    """Edits the photometry settings, and shows the values that the image itself gives."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.form = SettingsForm(Photometry, self._change, {name: {"label": text} for name, text in _LABELS.items()})
        self.form.fields["psf"].line_edit.native.setPlaceholderText("measured")
        self.form.fields["psf_oversampling"].native.setPlaceholderText("from the PSF's file")
        self.for_all = button("Use these values for all images", self._apply_to_all)
        self.add_row(self.form.container)
        self.add_row(self.for_all)
        self.follow(self.controller.measurements.changed)

    def refresh(self) -> None:
        analysis, measurements = self.controller.overlays.analysis, self.controller.measurements
        self.form.container.enabled = analysis is not None
        self.form.show(analysis.photometry if analysis else Photometry())
        if (catalog := measurements.catalog) is None:
            measurements.request()
        for name, card in _CARDS.items():
            found = catalog.table.meta.get(card) if catalog else None
            text = "…" if not catalog else "not known" if found is None else f"{found:.6g}, from the image"
            self.form.fields[name].native.setPlaceholderText(text)
        self.for_all.native.setVisible(len(self.controller.images) > 1)
        enable(self.for_all, self.no_image, "A gain, zero point or saturation that you type is for this image only")

    def _change(self, **values: Any) -> None:
        self.project.settings.change_photometry(self.image.id, **values)
        self.controller.reload_results()

    def _apply_to_all(self) -> None:
        own = self.project.settings.get().photometry_of(self.image.id)
        self.project.settings.change_photometry(None, **own.model_dump(include=set(PER_IMAGE)))
        self.controller.reload_results()


class ExportSection(Section):
    """Writes the project's catalogues, or sends this image's to another program."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.format = combo_box(list(_FORMATS.items()))
        self.apply_labels, self.combined = check_box("Apply my labels"), check_box("One file for all images")
        self.apply_labels.value = True
        self.export = button(
            "Export catalogues…", lambda: self.ask_for_path("Export to a folder", FileMode.Directory, self._export)
        )
        self.send = button("Send to TOPCAT or DS9", lambda: self.submit(SendCatalog(self.project, self.image.id)))
        self.add_row(self.format, self.export)
        self.add_row(self.apply_labels, self.combined)
        self.add_row(self.send)

    def refresh(self) -> None:
        enable(self.export, self.no_image, "Write a catalogue for each image of the project")
        enable(self.apply_labels, self.no_image, "Add the sources that you marked, and leave out those you rejected")
        enable(self.combined, self.no_image, "Write one table for the whole project")
        enable(self.send, self.no_image, "Send this image's catalogue by SAMP")

    def _export(self, folder: Path) -> None:
        model_only = not self.apply_labels.value
        self.submit(ExportCatalogs(self.project, folder, self.format.value, model_only, self.combined.value))


class CompletenessSection(Section):
    """Has stars injected into the image, and plots the share that is recovered."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.measure = button(
            "Inject stars and count them…",
            lambda: self.ask_for_path("Where to write the table and the plot", FileMode.Directory, self._measure),
        )
        self.limits, self.plot = note(), still_plot("", "recovered")
        self.plot.setFixedHeight(_PLOT_HEIGHT)
        self.plot.addLegend(offset=(5, -5))
        for widget in (self.measure, self.limits, self.plot):
            self.add_row(widget)
        self.limits.hide()
        self.plot.hide()

    def refresh(self) -> None:
        enable(self.measure, self.no_image, "See how faint a star Nova and SEP find in this image")

    def _measure(self, folder: Path) -> None:
        name = self.image.name
        self.submit(MeasureCompleteness(self.project, self.image.id, folder), lambda result: self._show(name, *result))

    def _show(self, name: str, table: Table, limits: str) -> None:
        self.limits.setText(f"{name}. {limits}")
        in_magnitudes = "MAG" in table.colnames
        self.plot.clear()
        self.plot.setLogMode(x=not in_magnitudes)
        self.plot.setLabel("bottom", "magnitude" if in_magnitudes else "flux")
        brightness = np.asarray(table["MAG" if in_magnitudes else "FLUX"])
        for finder, marker in (("Nova", DETECTIONS), ("SEP", SEP_ONLY)):
            self.plot.plot(brightness, np.asarray(table[finder.upper()]), pen=marker.colour, name=finder)
        self.limits.show()
        self.plot.show()
