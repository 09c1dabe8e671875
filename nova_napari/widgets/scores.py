"""The model's scores: their histogram with the threshold, and their map over the view."""

from functools import partial

import numpy as np
import pyqtgraph as pg
from magicgui.widgets import FloatSpinBox
from qtpy.QtWidgets import QSizePolicy

from nova_engine.geometry.ellipses import Floats
from nova_napari.background import Background
from nova_napari.layers import heatmap
from nova_napari.layers.markers import DETECTIONS, SOURCES
from nova_napari.layers.stack import HEATMAP
from nova_napari.widgets.plots import still_plot
from nova_napari.widgets.section import Parts, Section, button, check_box, enable, keyless, note

_BINS, _HISTOGRAM_HEIGHT = 50, 76
_MAP_SIDE, _LEAST_MAP_HEIGHT = 300, 80


class ThresholdSection(Section):
    """Shows the histogram of the scores, with a line that sets the threshold."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        controller = self.controller
        self.plot = still_plot("", "sources")
        self.plot.setFixedHeight(_HISTOGRAM_HEIGHT)
        self.plot.setXRange(0, 1, padding=0.04)
        self.plot.setToolTip("The scores of all that the model noticed. Drag the line to change the threshold.")
        self.bars = pg.BarGraphItem(x0=np.arange(_BINS) / _BINS, width=0.85 / _BINS, height=np.zeros(_BINS), pen=None)
        self.line = pg.InfiniteLine(movable=True, bounds=(0, 1), pen=pg.mkPen(SOURCES.colour, width=2))
        self.line.sigDragged.connect(lambda: controller.overlays.set_threshold(round(self.line.value(), 2)))
        self.line.sigPositionChangeFinished.connect(lambda: self._save(self.line.value()))
        for item in (self.bars, self.line):
            self.plot.addItem(item)
        self.threshold = FloatSpinBox(min=0, max=1, step=0.05)
        self.threshold.native.setKeyboardTracking(False)
        self.threshold.changed.connect(self._save)
        self.default = button("Default", lambda: controller.change_settings(threshold=None))
        self.add_row("Lowest score to list", self.threshold, self.default)
        self.add_row(self.plot)
        self._drawn: object = None

    def refresh(self) -> None:
        found = self.controller.overlays.detections
        waiting = self.no_image or (None if found else "Wait for the detections.")
        enable(self.threshold, waiting, "The score is the probability that a source is real. Catalogues use this cut.")
        enable(self.default, waiting, "Go back to the model's own threshold")
        if found is self._drawn:
            return
        self._drawn = found
        counts = np.histogram(found.scored.score if found else [], _BINS, (0, 1))[0]
        listed = (np.arange(_BINS) + 0.5) / _BINS >= (found.threshold if found else 0)
        # On a log scale, on which one source still makes a bar.
        heights = np.log10(2 * counts.clip(0.5))
        self.bars.setOpts(height=heights, brushes=np.where(listed, DETECTIONS.colour, "#888888").tolist())
        decade = 10 ** int(np.log10(max(int(counts.max()), 1)))
        self.plot.getAxis("left").setTicks([[(np.log10(2 * count), f"{count:,}") for count in {1, decade}]])
        self.plot.setYRange(0, max(heights.max(), 1), padding=0.05)
        if found:
            self.line.setValue(found.threshold)
            with self.threshold.changed.blocked():
                self.threshold.value = found.threshold

    def _save(self, threshold: float) -> None:
        self.controller.change_settings(threshold=round(threshold, 2))


class ConfidenceSection(Section):
    """The confidence map of what the canvas shows, beside the image so that it covers none of it."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        canvas = self.controller.canvas
        self.plots = keyless(pg.GraphicsLayoutWidget())
        self.plots.setMinimumHeight(_LEAST_MAP_HEIGHT)
        self.plots.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.plots.ci.setContentsMargins(0, 6, 0, 8)
        self._box = self.plots.addViewBox(lockAspect=True, enableMouse=False, enableMenu=False)
        self._box.setBackgroundColor("k")
        self.map, self._edge = pg.ImageItem(axisOrder="row-major"), pg.PlotCurveItem(pen="#666666")
        for item in (self.map, self._edge):
            self._box.addItem(item)
        colours = pg.ColorMap(heatmap.COLOURS.controls, 255 * heatmap.COLOURS.colors)
        bar = pg.ColorBarItem(heatmap.LIMITS, 10, colours, interactive=False, colorMapMenu=False)
        bar.axis.setTicks([[(value, f"{value:g}") for value in (heatmap.LIMITS[0], 0.5, 1)]])
        bar.axis.setWidth(36)
        bar.setImageItem(self.map)
        self.plots.addItem(bar)
        self.on_image = check_box("Lay it over the image (H)", lambda shown: canvas.set_visible(HEATMAP, shown))
        self.add_row(note("Confidence map (CGPS) of this view. Purple to orange is likely a source, blue likely sky."))
        self.add_row(self.plots)
        self.add_row(self.on_image)
        self.rows.setStretch(1, 1)
        self._drawn: object = None
        self._background = Background()
        for signal in (canvas.settled, canvas.changed):
            self.follow(signal)

    def refresh(self) -> None:
        canvas = self.controller.canvas
        view = canvas.view
        self.on_image.value = canvas.is_visible(HEATMAP) or HEATMAP in canvas.blinking
        outline = view.to_screen(view.outline())
        if not canvas.is_drawn or (state := (canvas.scored, outline.tolist(), view.size.tolist())) == self._drawn:
            return
        self._drawn = state
        low, high = np.maximum(outline.min(0), -view.size / 2), np.minimum(outline.max(0), view.size / 2)
        size = (high - low).clip(1)
        scale = _MAP_SIDE / size.max()
        seen, shape = view.on_screen(canvas.scored), tuple(np.ceil(scale * size[::-1]).astype(int))
        rows = view.within(canvas.scored, 1)
        show = partial(self._show, outline, low, size)
        self._background.run(lambda: heatmap.heatmap(seen[rows].shifted(*-low).rescaled(scale), shape), show)

    def _show(self, outline: Floats, low: Floats, size: Floats, values: Floats) -> None:
        self.map.setImage(values, levels=heatmap.LIMITS, rect=(*low, *size))
        self._edge.setData(*np.vstack([outline, outline[:1]]).T)
        self._box.setRange(xRange=(low[0], low[0] + size[0]), yRange=(low[1], low[1] + size[1]), padding=0)
