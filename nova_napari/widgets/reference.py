"""A reference catalogue as an overlay: what each side lacks, the astrometric offset, and a zero point."""

from functools import partial
from pathlib import Path

import numpy as np
import pyqtgraph as pg
from magicgui.widgets import ComboBox, Container
from qtpy.QtWidgets import QComboBox

from nova_engine.errors import UnknownColumnsError
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.jobs.measure import CompareWithReference, ReferenceOverlay
from nova_napari.layers.markers import Marker
from nova_napari.notices import inform
from nova_napari.widgets.plots import still_plot
from nova_napari.widgets.questions import ask_for_positions
from nova_napari.widgets.section import FileMode, Parts, Section, button, enable, keyless, narrow, note

MATCHED = Marker("In the reference too", "#8fd3ff", "◇", "diamond")
ONLY_IN_REFERENCE = Marker("Only in the reference", "#ff9de1", "▽", "down")
ONLY_IN_NOVA = Marker("Not in the reference", "#ffb347", "△", "up")


class ReferenceCatalog(Section):
    """Matches a file with the curated sources of the image on show. The file never becomes labels."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._file: Path | None = None
        self._columns: tuple[tuple[str, str] | None, str | None] = (None, None)
        self.question: Container[ComboBox] | None = None
        """The choices of the last dialog."""
        self._asked: CompareWithReference | None = None
        self.overlay: ReferenceOverlay | None = None
        self.open = button(
            "Open a reference…", lambda: self.ask_for_path("Reference catalogue", FileMode.ExistingFile, self.load)
        )
        self.close_file = button("Remove the reference", lambda: self.load(None))
        self.legend, self.summary = note(), note()
        self.magnitude = keyless(QComboBox())
        self.magnitude.setToolTip("The reference's column of magnitudes, to which a zero point is fitted.")
        narrow(self.magnitude)
        self.magnitude.activated.connect(lambda _: self._match())
        self.use = button("Use this zero point", self._use_zero_point)
        self.plot = still_plot("Reference magnitude", "Zero point")
        self.plot.setFixedHeight(140)
        self.add_row(self.open, self.close_file)
        self.add_row(self.legend)
        self.add_row(self.summary)
        self.add_row(self.magnitude, self.use)
        self.add_row(self.plot)
        # The markers stay on the image while this section is out of sight.
        self.controller.changed.connect(self._follow_image)

    def load(self, file: Path | None, columns: tuple[str, str] | None = None, coordinates: str | None = None) -> None:
        """Match the image on show with a file, or with None take the overlay off."""
        self._file, self._columns = file, (columns, coordinates)
        self.magnitude.clear()
        self._show(None)
        self._match()

    def refresh(self) -> None:
        overlay = self.overlay
        fit = overlay.match.zero_point if overlay else None
        enable(self.open, self.no_image, "Overlay any table of positions, and match it with this image's sources.")
        enable(self.close_file, None, "Take the reference catalogue off the image.")
        enable(self.use, None, "Give this image's magnitudes this zero point.")
        self.close_file.native.setVisible(self._file is not None)
        for widget in (self.legend, self.summary, self.magnitude):
            widget.setVisible(overlay is not None)
        for widget in (self.use.native, self.plot):
            widget.setVisible(fit is not None)
        if overlay:
            counts = (f"{marker.symbol} {marker.name}: {len(points):,}" for marker, points in _markers(overlay))
            self.legend.setText("\n".join(counts))
            self.summary.setText(str(overlay.match).partition("\n")[2])

    def _match(self) -> None:
        self._asked = None
        if self._file and self.controller.frame:
            magnitude = self.magnitude.currentData()
            self._asked = job = CompareWithReference(self.project, self.image.id, self._file, magnitude, *self._columns)
            self.submit(job, lambda result: self._receive(job, result))

    def _receive(self, job: CompareWithReference, result: ReferenceOverlay | UnknownColumnsError) -> None:
        if job != self._asked:
            return
        if isinstance(result, UnknownColumnsError):
            self.load(None)
            self.question = ask_for_positions(self, job.file, result.columns, partial(self.load, job.file))
        else:
            self._show(result)

    def _follow_image(self) -> None:
        image = self.controller.image
        if self._asked and self._asked.project != self.controller.project:
            self.load(None)
        elif self._asked and image and image.id != self._asked.image:
            self.magnitude.setCurrentIndex(0)  # Another image may be of another band.
            self._show(None)
            self._match()

    def _show(self, overlay: ReferenceOverlay | None) -> None:
        if overlay or self.overlay:
            for marker, points in _markers(overlay):
                self.controller.canvas.show_markers(marker, Ellipses.circles(points[np.isfinite(points[:, 0])]))
        self.overlay = overlay
        if overlay and not self.magnitude.count():
            self.magnitude.addItem("Fit a zero point to…", None)
            for name in overlay.columns:
                self.magnitude.addItem(name, name)
        self.plot.clear()
        if overlay and (fit := overlay.match.zero_point):
            for rows, colour in ((~fit.used & np.isfinite(fit.estimates), "#808080"), (fit.used, "#56b4e9")):
                self.plot.addItem(
                    pg.ScatterPlotItem(fit.magnitudes[rows], fit.estimates[rows], size=3, pen=None, brush=colour)
                )
            self.plot.addItem(pg.InfiniteLine(fit.value, angle=0))
            self.plot.setYRange(*fit.plotted_range)
        self.refresh()

    def _use_zero_point(self) -> None:
        if self.overlay and (fit := self.overlay.match.zero_point):
            self.project.settings.change_photometry(self.image.id, zero_point=round(fit.value, 4))
            self.controller.reload_results()
            inform(f"The zero point of {self.image.file_name} is now {fit.value:.3f}.")


def _markers(overlay: ReferenceOverlay | None) -> list[tuple[Marker, np.ndarray]]:
    places = (
        (overlay.matched, overlay.only_in_reference, overlay.only_in_catalog) if overlay else [np.empty((0, 2))] * 3
    )
    return list(zip((MATCHED, ONLY_IN_REFERENCE, ONLY_IN_NOVA), places, strict=True))
