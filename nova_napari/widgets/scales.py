"""The compass, the scale bar and the colour bar, in a corner of the canvas."""

import numpy as np
from qtpy.QtCore import QLineF, QRectF, Qt
from qtpy.QtGui import QColor, QLinearGradient, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from nova_engine.display.coordinates import Bearings
from nova_engine.display.stretch import Stretch
from nova_napari.controller import Controller
from nova_napari.layers.stack import FRAME

# These lengths are in screen pixels.
_WIDTH, _HEIGHT, _MARGIN = 84, 212, 6
_COMPASS_Y, _ARM, _LETTER_AT = 34, 17, 26
_SCALE_BAR_Y = 86
_COLOUR_BAR = QRectF(_MARGIN, 104, 10, 96)
_SHADES = 16
_BACKING = QColor(0, 0, 0, 150)


class Scales(QWidget):
    """It lies over napari's canvas, and lets the mouse through."""

    def __init__(self, screen: QWidget, controller: Controller) -> None:
        super().__init__(screen)
        self._controller = controller
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setGeometry(_MARGIN, _MARGIN, _WIDTH, _HEIGHT)
        for signal in (controller.canvas.view.changed, controller.canvas.contrast_changed):
            signal.connect(self._repaint)

    def _repaint(self) -> None:
        self.update()

    def directions(self, bearings: Bearings) -> dict[str, tuple[float, float]]:
        """Return each arm of the compass as a unit vector to the right and up."""
        turned = {
            name: self._controller.canvas.view.to_world[:2, :2] @ arm for name, arm in bearings.directions.items()
        }
        return {name: tuple(arm / np.hypot(*arm)) for name, arm in turned.items()}

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802
        canvas, bearings = self._controller.canvas, self._controller.picture.bearings
        if not (bearings and canvas.stretch and FRAME in canvas.stack.layers and canvas.is_visible(FRAME)):
            return
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_BACKING)
        painter.drawRoundedRect(self.rect(), 4, 4)
        painter.setPen(QColor("white"))
        font = painter.font()
        font.setPixelSize(11)
        painter.setFont(font)
        self._draw_compass(painter, bearings)
        length, text = bearings.scale_bar((_WIDTH - 2 * _MARGIN) / canvas.view.zoom)
        width = length * canvas.view.zoom
        painter.fillRect(QRectF((_WIDTH - width) / 2, _SCALE_BAR_Y, width, 2), QColor("white"))
        _write(painter, _WIDTH / 2, _SCALE_BAR_Y - 9, text)
        self._draw_colour_bar(painter, canvas.stretch)

    def _draw_compass(self, painter: QPainter, bearings: Bearings) -> None:
        x, y = _WIDTH / 2, _COMPASS_Y
        for letter, (right, up) in self.directions(bearings).items():
            painter.drawLine(QLineF(x, y, x + _ARM * right, y - _ARM * up))
            _write(painter, x + _LETTER_AT * right, y - _LETTER_AT * up, letter)

    def _draw_colour_bar(self, painter: QPainter, stretch: Stretch) -> None:
        """Label the bar with the file's own pixel values, which napari's colour bar would not under a stretch."""
        layer, bar = self._controller.canvas.stack.layers[FRAME], _COLOUR_BAR
        gradient, steps = QLinearGradient(bar.bottomLeft(), bar.topLeft()), np.linspace(0, 1, _SHADES)
        for step, colour in zip(steps, layer.colormap.map(steps**layer.gamma), strict=True):
            gradient.setColorAt(step, QColor.fromRgbF(*colour))
        painter.setBrush(gradient)
        painter.drawRect(bar)
        black, white = layer.contrast_limits
        values = stretch.values(np.linspace(black, white, 3))
        # Enough digits to tell the labels apart on a high sky level.
        digits = int(np.clip(np.log10(abs(values).max() / np.ptp(values)), 0, 4)) + 3
        for share, value in zip((0, 0.5, 1), values, strict=True):
            text = f"{value:.0f}" if 10**digits <= abs(value) < 1e7 else f"{value:.{digits}g}"
            painter.drawText(int(bar.right()) + 5, int(bar.bottom() - share * bar.height()) + 4, text)


def _write(painter: QPainter, x: float, y: float, text: str) -> None:
    painter.drawText(QRectF(x - _WIDTH / 2, y - 8, _WIDTH, 16), Qt.AlignmentFlag.AlignCenter, text)
