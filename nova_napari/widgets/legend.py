"""The legend, which also switches each overlay, and the score threshold."""

from functools import partial

import numpy as np
from qtpy.QtCore import QRectF, Qt, QTimer
from qtpy.QtGui import QColor, QLinearGradient, QPainter, QPaintEvent
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Floats
from nova_napari.layers.canvas import HEAT_STOPS, SAMPLE_DRAWN
from nova_napari.layers.markers import DETECTIONS, LEGEND
from nova_napari.layers.stack import HEATMAP
from nova_napari.widgets.section import Parts, Section, button, check_box, enable, keyless, note

_SAVE_AFTER_MS = 200


class ColourBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(130, 22)

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802
        low, high = min(HEAT_STOPS), max(HEAT_STOPS)
        gradient = QLinearGradient(0, 0, self.width(), 0)
        painter = QPainter(self)
        for value, colour in HEAT_STOPS.items():
            gradient.setColorAt((value - low) / (high - low), QColor.fromRgbF(*colour))
        painter.fillRect(QRectF(0, 0, self.width(), 7), gradient)
        for value in (low, 0.5, high):
            text, place = f"{value:g}", (value - low) / (high - low)
            painter.drawText(int(place * (self.width() - painter.fontMetrics().horizontalAdvance(text))), 20, text)


class ScoreHistogram(QWidget):
    """On a log scale, and in the colour of detections from the threshold up."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(34)
        self.counts: Floats = np.zeros(50)
        self.threshold = 0.5

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802
        painter, width = QPainter(self), self.width() / len(self.counts)
        for place, height in enumerate(self.height() * np.log1p(self.counts) / np.log1p(self.counts.max() + 1)):
            colour = QColor(DETECTIONS.colour if (place + 0.5) / len(self.counts) >= self.threshold else "#888888")
            painter.fillRect(QRectF(place * width, self.height() - height, width - 1, height), colour)


class Legend(Section):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        canvas = self.controller.canvas
        self.switches = {
            role: check_box(role, partial(canvas.set_visible, role))
            for role in (*(marker.name for marker in LEGEND), HEATMAP)
        }
        self.counts = {marker: QLabel() for marker in LEGEND}
        for marker, count in self.counts.items():
            symbol = QLabel(marker.symbol)
            # On black, as on the canvas, so that the colours hold in both themes.
            symbol.setStyleSheet(f"background: black; color: {marker.colour}; qproperty-alignment: AlignCenter")
            symbol.setFixedSize(18, 16)
            count.setStyleSheet("qproperty-alignment: 'AlignRight | AlignVCenter'")
            self.add_row(symbol, self.switches[marker.name], count)
        self.add_row(self.switches[HEATMAP], ColourBar())
        self.scale, self.histogram, self.cut = note(), ScoreHistogram(), QLabel()
        self.slider = keyless(QSlider(Qt.Orientation.Horizontal))
        self.slider.setRange(0, 100)
        self.slider.valueChanged.connect(self._on_slider)
        self.default = button("Default", lambda: self.controller.change_settings(threshold=None))
        self._save = QTimer(self)
        self._save.setSingleShot(True)
        self._save.timeout.connect(lambda: self.controller.change_settings(threshold=self.histogram.threshold))
        for row in ([self.scale], [self.histogram], [self.slider], [self.cut, self.default]):
            self.add_row(*row)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.rows.setSpacing(1)
        self._counted: object = None
        self.follow(canvas.changed)

    def refresh(self) -> None:
        canvas = self.controller.canvas
        overlays = self.controller.overlays
        found = self.controller.overlays.detections
        for marker, count in self.counts.items():
            known = overlays.marked.get(marker)
            count.setText("" if self.no_image else "…" if known is None else f"{len(known):,}")
        for role, switch in self.switches.items():
            enable(switch, self.no_image, "Show or hide")
            switch.value = canvas.is_visible(role) or role in canvas.blinking
        thinning = f" Only the {SAMPLE_DRAWN:,} largest are drawn: zoom in." * bool(canvas.thinned)
        self.scale.setText(f"Ellipses are drawn at {DRAWN_SIGMAS} sigma.{thinning}")
        waiting = self.no_image or (None if found else "Wait for the detections.")
        enable(self.slider, waiting, "The lowest score that counts as a detection, here and in exports")
        enable(self.default, waiting, "Go back to the model's own threshold")
        if self._counted is not (scored := found and found.scored):
            self._counted = scored
            self.histogram.counts = np.histogram(found.scored.score if found else [], 50, (0, 1))[0]
        if found:
            self.histogram.threshold = found.threshold
            self.slider.blockSignals(True)
            self.slider.setValue(round(100 * found.threshold))
            self.slider.blockSignals(False)
        self.cut.setText(
            f"Score {found.threshold:.2f} and up: {len(overlays.marked[DETECTIONS]):,}" if found else "Score threshold"
        )
        self.histogram.update()

    def _on_slider(self, value: int) -> None:
        self.controller.overlays.set_threshold(value / 100)
        self._save.start(_SAVE_AFTER_MS)
