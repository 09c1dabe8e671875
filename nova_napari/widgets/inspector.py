"""One source close up: its cutout with an ellipse that can be dragged, its radial profile, and its measurements."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import pyqtgraph as pg
from astropy.coordinates import SkyCoord
from qtpy.QtCore import QRectF, Qt, QTimer
from qtpy.QtGui import QResizeEvent, QShowEvent
from qtpy.QtWidgets import QBoxLayout, QLabel, QSizePolicy

from nova_engine.display.coordinates import sexagesimal
from nova_engine.display.cutout import Cutout
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, FWHM_PER_SIGMA, Ellipses
from nova_engine.photometry.flags import Flag
from nova_engine.project.labels import Verdict
from nova_engine.sources import Sources
from nova_napari.layers.markers import DETECTIONS
from nova_napari.widgets.plots import still_plot
from nova_napari.widgets.section import Parts, Section, button, enable, keyless

_LEAST_HEIGHT, _STACKED_FROM = 150, 300
"""In screen pixels. From the second height, the cutout lies above the profile and not beside it."""
_LINEAR_SIGMAS, _BLACK, _LEAST_WHITE = 3.0, -0.8, 1.2
"""The cutout's asinh stretch is linear out to this many sigmas of the sky, and the two limits are on that scale."""
_FLUXES = {"FIT": "Fitted flux", "AUTO": "Kron flux", "APER": "Aperture flux"}


class Inspector(Section):
    """Shows the inspected source's cutout and radial profile, as large as there is room for."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.cutout, self.chart = keyless(pg.GraphicsView()), still_plot("radius (px)", "pixel S/N")
        self.cutout.setToolTip("Drag the ellipse or its handles to mark the source with that shape")
        self.view = pg.ViewBox(lockAspect=True, enableMouse=False, enableMenu=False)
        self.view.setBackgroundColor("k")
        self.cutout.setCentralItem(self.view)
        self.stamp = pg.ImageItem(axisOrder="row-major")
        self.handle = pg.EllipseROI((0, 0), (1, 1), pen=DETECTIONS.colour)
        self.handle.addScaleHandle((0.5, 1), (0.5, 0.5))
        self.handle.addScaleHandle((0, 0.5), (0.5, 0.5))
        self.handle.sigRegionChangeFinished.connect(self._on_dragged)
        for item in (self.stamp, self.handle):
            self.view.addItem(item)
        self.profile = self.chart.plot(pen=None, symbol="o", symbolSize=2.5, symbolPen=None, symbolBrush="#999999")
        self.gaussian = self.chart.plot(pen=DETECTIONS.colour)
        for widget in (self.cutout, self.chart):
            widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            self.rows.addWidget(widget)
        self.setMinimumHeight(_LEAST_HEIGHT)
        self._shown: Ellipses | None = None
        self.follow(self.editor.changed)

    def resizeEvent(self, event: QResizeEvent | None) -> None:  # noqa: N802
        is_tall = self.height() >= _STACKED_FROM
        self.rows.setDirection(QBoxLayout.Direction.TopToBottom if is_tall else QBoxLayout.Direction.LeftToRight)
        self.rows.setStretch(0, 3 if is_tall else 2)
        self.rows.setStretch(1, 2)
        super().resizeEvent(event)

    def refresh(self) -> None:
        source, frame = self.editor.focus, self.controller.frame
        for widget in (self.cutout, self.chart):
            widget.setVisible(bool(source and frame))
        if source and frame and source is not self._shown:
            self._show(source, Cutout.of(frame.good_pixels, source))
        self._shown = source

    def _show(self, source: Sources, cutout: Cutout) -> None:
        x, y, a, b, theta = source.columns[:, 0]
        shades = np.nan_to_num(np.arcsinh(cutout.surroundings / _LINEAR_SIGMAS), nan=_BLACK)
        white, window = max(np.arcsinh(cutout.brightest / _LINEAR_SIGMAS), _LEAST_WHITE), cutout.window
        self.stamp.setImage(
            shades, levels=(_BLACK, white), rect=(*np.subtract(cutout.corner, 0.5), *shades.shape[::-1])
        )
        self.view.setRange(QRectF(window.left - 0.5, window.bottom - 0.5, window.side, window.side), padding=0)
        origin = complex(x, y) - DRAWN_SIGMAS * complex(a, b) * np.exp(1j * theta)
        size = 2 * DRAWN_SIGMAS * a, 2 * DRAWN_SIGMAS * b
        self.handle.blockSignals(True)
        self.handle.setState({"pos": (origin.real, origin.imag), "size": size, "angle": np.degrees(theta)})
        self.handle.blockSignals(False)
        self.profile.setData(cutout.radii, cutout.values)
        radii = np.linspace(0, cutout.radii.max(initial=1), 40)
        self.gaussian.setData(radii, cutout.peak * np.exp(-((radii / source.size) ** 2) / 2))

    def _on_dragged(self) -> None:
        half = complex(*self.handle.size()) / 2
        theta = np.radians(self.handle.angle())
        centre = complex(*self.handle.pos()) + half * np.exp(1j * theta)
        self.editor.set_ellipse(
            Ellipses.of(centre.real, centre.imag, abs(half.real) / DRAWN_SIGMAS, abs(half.imag) / DRAWN_SIGMAS, theta)
        )


class SourceFigures(Section):
    """The inspected source's row of the catalogue, and the buttons that label it."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        editor = self.editor
        self.figures = QLabel()
        self.figures.setWordWrap(True)
        self.figures.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.buttons = {
            "Mark it as a source": button("Mark (J)", lambda: editor.label_focus(Verdict.SOURCE)),
            "Call it a false detection": button("Reject (K)", lambda: editor.label_focus(Verdict.REJECT)),
            "Make two sources of it (Shift+M)": button("Split", editor.split),
            "Take away its label": button("Erase label", editor.erase),
        }
        self.add_row(keyless(self.figures))
        self.add_row(*self.buttons.values())
        for signal in (editor.changed, self.controller.measurements.changed):
            self.follow(signal)

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        super().showEvent(event)
        QTimer.singleShot(0, self._inspect_if_empty)

    def _inspect_if_empty(self) -> None:
        """With nothing to show, inspect the source nearest to the middle of the view."""
        listed, view = self.controller.overlays.listed, self.controller.canvas.view
        if self.isVisible() and not self.editor.focus and listed:
            self.editor.inspect(listed[[int(((listed.centres - view.centre) ** 2).sum(axis=1).argmin())]])

    def refresh(self) -> None:
        source, measurements = self.editor.focus, self.controller.measurements
        for purpose, control in self.buttons.items():
            enable(control, None, purpose)
            control.native.setVisible(bool(source))
        if not source:
            self.figures.setText("Ctrl-click a source on the image, or pick one in the table, to see it here.")
            return
        measurements.request()
        lines = {
            "Position": f"x {source.x[0] + 1:.2f}, y {source.y[0] + 1:.2f}",
            "Shape": f"FWHM {FWHM_PER_SIGMA * source.size[0]:.1f} px, axis ratio {source.b[0] / source.a[0]:.2f}",
        }
        if (catalog := measurements.catalog) and len(rows := catalog.rows_of(source)):
            lines |= _measured_lines(catalog.columns.iloc[rows[0]])
        else:
            lines["Score"] = f"{source.score[0]:.2f}"
            lines["Flux"] = "It is not in the catalogue." if measurements.is_current else "Measuring…"
        cells = "".join(f"<tr><td>{name}&nbsp;&nbsp;</td><td>{escape(text)}</td></tr>" for name, text in lines.items())
        self.figures.setText(f"<table>{cells}</table>")


def _measured_lines(row: Mapping[str, Any]) -> dict[str, str]:
    lines = {}
    if np.isfinite(row.get("ALPHA_J2000", np.nan)):
        lines["RA, Dec"] = sexagesimal(SkyCoord(row["ALPHA_J2000"], row["DELTA_J2000"], unit="deg"))
    if "CLASS" in row:
        lines["Class"] = f"{row['CLASS']}, with probability {row['CLASS_PROB']:.2f}"
    lines["Score"] = f"{row['SCORE']:.2f}, at S/N {row['SNR_WIN']:.1f}"
    for kind, title in _FLUXES.items():
        if f"FLUX_{kind}" in row:
            lines[title] = f"{row[f'FLUX_{kind}']:.5g} ± {float(format(row[f'FLUXERR_{kind}'], '.3g')):g}"
    if "MAG_FIT" in row:
        lines["Magnitude"] = f"{row['MAG_FIT']:.3f} ± {row['MAGERR_FIT']:.3f}"
    flags = [str(flag.name).lower().replace("_", " ") for flag in Flag(int(row["FLAGS"]))]
    return lines | {"Flags": f"{row['FLAGS']}: {', '.join(flags)}" if flags else "none"}
