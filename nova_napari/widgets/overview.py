"""DS9's panner and magnifier, which take whatever height a tab has to spare."""

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF, QTransform

from nova_engine.geometry.ellipses import Floats
from nova_napari.layers.markers import SELECTION
from nova_napari.layers.stack import FRAME
from nova_napari.layers.view import scale_of
from nova_napari.widgets.section import Parts, Section

# These lengths are in screen pixels.
_LEAST_HEIGHT, _LEAST_MAGNIFIER, _MARGIN = 90, 130, 4
_MAGNIFICATION = 10
_SHADES = 256


class Overview(Section):
    """Shows the whole image with the view's outline, and under it the pixels round the pointer."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        canvas = self._canvas = self.controller.canvas
        self._pointer: Floats | None = None
        for signal in (canvas.view.changed, canvas.contrast_changed):
            self.follow(signal)
        self.controller.viewer.cursor.events.position.connect(self._follow_pointer)

    def refresh(self) -> None:
        self._pointer = None  # The view has moved, so the magnifier shows its centre until the pointer moves.
        self.update()

    def _follow_pointer(self) -> None:
        if self.isVisible():
            self._pointer = self._canvas.view.to_frame(self.controller.viewer.cursor.position)
            self.update()

    def boxes(self) -> tuple[QRectF, QRectF]:
        """Return the places of the panner and the magnifier. One that has no room is empty."""
        room = QRectF(self.rect()).adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
        if room.height() < _LEAST_HEIGHT or FRAME not in self._canvas.stack.layers:
            return QRectF(), QRectF()
        if room.height() < 2 * _LEAST_MAGNIFIER:
            cut = (room.width() + _MARGIN) / 2
            return room.adjusted(0, 0, -cut, 0), room.adjusted(cut, 0, 0, 0)
        cut = (room.height() + _MARGIN) / 2
        return room.adjusted(0, 0, 0, -cut), room.adjusted(0, cut, 0, 0)

    def paintEvent(self, _event: QPaintEvent | None) -> None:  # noqa: N802
        (panner, magnifier), view = self.boxes(), self._canvas.view
        if panner.isEmpty():
            return
        pointer = view.centre if self._pointer is None else self._pointer
        with QPainter(self) as painter:
            self._draw(painter, panner, self._panner_transform(), view.canvas_corners(), "Click to pan")
            pixel = np.rint(pointer) + 0.5 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
            to_box = self._transform(magnifier, pointer, _MAGNIFICATION)
            self._draw(painter, magnifier, to_box, pixel, "Magnifier")

    def mousePressEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        if event and self.boxes()[0].contains(place := QPointF(event.pos())):
            centre = self._panner_transform().inverted()[0].map(place)
            self._canvas.view.look_at(centre.x(), centre.y(), self._canvas.view.zoom)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        self.mousePressEvent(event)

    @property
    def _turn(self) -> Floats:
        """The rotation and mirroring of the canvas, without its scale."""
        return self._canvas.view.to_world[:2, :2] / scale_of(self._canvas.view.to_world)

    def _panner_transform(self) -> QTransform:
        box, outline = self.boxes()[0], self._canvas.view.outline()
        zoom = min([box.width(), box.height()] / np.ptp(outline @ self._turn.T, axis=0))
        return self._transform(box, outline.mean(axis=0), zoom)

    def _transform(self, box: QRectF, centre: Floats, zoom: float) -> QTransform:
        """Return the mapping from the frame's (x, y) to a box, which is turned as the canvas is."""
        linear = zoom * self._turn * [[1], [-1]]
        shift = np.array([box.center().x(), box.center().y()]) - linear @ centre
        return QTransform(*linear.T.ravel(), *shift)

    def _draw(self, painter: QPainter, box: QRectF, to_box: QTransform, outline: Floats, caption: str) -> None:
        canvas = self._canvas
        painter.setClipRect(box)
        painter.fillRect(box, Qt.GlobalColor.black)
        left, bottom, right, top = to_box.inverted()[0].mapRect(box).getCoords()
        (left, bottom), (right, top) = np.clip([[left - 1, bottom - 1], [right + 2, top + 2]], *canvas.view.corners)
        left, bottom, step = int(left), int(bottom), max(1, int(abs(to_box.determinant()) ** -0.5))
        if (
            canvas.pixels is not None
            and (part := canvas.pixels[bottom : int(top) : step, left : int(right) : step]).size
        ):
            painter.setTransform(to_box)
            painter.drawImage(QRectF(left - 0.5, bottom - 0.5, *step * np.array(part.shape[::-1])), self._shaded(part))
            painter.resetTransform()
        painter.setPen(QPen(QColor(SELECTION.colour), 1.5))
        painter.drawPolygon(to_box.map(QPolygonF([QPointF(*corner) for corner in outline])))
        painter.setPen(QColor("white"))
        words = painter.boundingRect(box, Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignBottom, f" {caption} ")
        painter.fillRect(words, QColor(0, 0, 0, 150))
        painter.drawText(words, Qt.AlignmentFlag.AlignCenter, caption)

    def _shaded(self, pixels: Floats) -> QImage:
        """Give pixels the shades that they have on the canvas."""
        layer, stretch = self._canvas.stack.layers[FRAME], self._canvas.stretch
        black, white = layer.contrast_limits
        shades = ((stretch.shades(pixels) if stretch else pixels) - black) / (white - black)
        colours = (255 * layer.colormap.map(np.linspace(0, 1, _SHADES) ** layer.gamma)).astype(np.uint8)
        rgba = colours[((_SHADES - 1) * np.nan_to_num(shades).clip(0, 1)).astype(np.uint8)]
        return QImage(rgba.tobytes(), pixels.shape[1], len(pixels), QImage.Format.Format_RGBA8888).copy()
