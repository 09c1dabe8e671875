"""One source close up: its stamp, with an ellipse that can be dragged, its radial profile, and its figures."""

import numpy as np
import pyqtgraph as pg

from nova_engine.display.cutout import Cutout
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, FWHM_PER_SIGMA, Ellipses
from nova_engine.sources import Sources
from nova_napari.layers.markers import DETECTIONS
from nova_napari.widgets.section import Parts, Section, keyless, note


class Inspector(Section):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.plots, self.figures = keyless(pg.GraphicsLayoutWidget()), note()
        self.plots.setFixedHeight(150)
        self.plots.setToolTip("Drag the ellipse or its handles to mark the source with that shape")
        self.plots.ci.setContentsMargins(0, 0, 0, 0)
        self.view = self.plots.addViewBox(lockAspect=True, enableMouse=False, enableMenu=False)
        self.stamp = pg.ImageItem(axisOrder="row-major")
        self.handle = pg.EllipseROI((0, 0), (1, 1), pen=DETECTIONS.colour)
        self.handle.addScaleHandle((0.5, 1), (0.5, 0.5))
        self.handle.addScaleHandle((0, 0.5), (0.5, 0.5))
        self.handle.sigRegionChangeFinished.connect(self._on_dragged)
        for item in (self.stamp, self.handle):
            self.view.addItem(item)
        chart = self.plots.addPlot(enableMenu=False, labels={"bottom": "radius, px"})
        chart.setMouseEnabled(False, False)
        chart.hideButtons()
        chart.hideAxis("left")
        self.profile = chart.plot(pen=None, symbol="o", symbolSize=2.5, symbolPen=None, symbolBrush="w")
        self.gaussian = chart.plot(pen=DETECTIONS.colour)
        self.add_row(self.plots)
        self.add_row(self.figures)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self._shown: Ellipses | None = None
        self.follow(self.editor.changed)

    def refresh(self) -> None:
        source, frame = self.editor.focus, self.controller.frame
        for item in (self.stamp, self.handle, self.profile, self.gaussian):
            item.setVisible(bool(source and frame))
        if not (source and frame):
            self.figures.setText("Ctrl-click a source to inspect it.")
        elif source is not self._shown:
            self._show(source, Cutout.of(frame.good_pixels, source))
        self._shown = source

    def _show(self, source: Sources, close: Cutout) -> None:
        (x, y, a, b, theta), [score] = source.columns[:, 0], source.score
        shades = np.arcsinh(np.nan_to_num(close.stamp) / 3)
        window = close.window
        corner = window.left - 0.5, window.bottom - 0.5
        self.stamp.setImage(shades, levels=(-0.8, max(shades.max(), 1.2)), rect=(*corner, window.side, window.side))
        self.view.setRange(
            xRange=(corner[0], corner[0] + window.side), yRange=(corner[1], corner[1] + window.side), padding=0
        )
        origin = complex(x, y) - DRAWN_SIGMAS * complex(a, b) * np.exp(1j * theta)
        size = 2 * DRAWN_SIGMAS * a, 2 * DRAWN_SIGMAS * b
        self.handle.blockSignals(True)
        self.handle.setState({"pos": (origin.real, origin.imag), "size": size, "angle": np.degrees(theta)})
        self.handle.blockSignals(False)
        self.profile.setData(close.radii, close.values)
        radii = np.linspace(0, close.radii.max(initial=1), 40)
        self.gaussian.setData(radii, close.peak * np.exp(-((radii / source.size) ** 2) / 2))
        fwhm = FWHM_PER_SIGMA * source.size[0]
        self.figures.setText(
            f"x {x + 1:.1f}, y {y + 1:.1f}\nFWHM {fwhm:.1f} px   S/N {close.snr:.1f}   score {score:.2f}"
        )

    def _on_dragged(self) -> None:
        half = complex(*self.handle.size()) / 2
        theta = np.radians(self.handle.angle())
        centre = complex(*self.handle.pos()) + half * np.exp(1j * theta)
        self.editor.set_ellipse(
            Ellipses.of(centre.real, centre.imag, abs(half.real) / DRAWN_SIGMAS, abs(half.imag) / DRAWN_SIGMAS, theta)
        )
