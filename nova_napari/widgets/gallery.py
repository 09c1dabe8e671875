"""The grid of stamps that shows the gallery's page."""

from collections.abc import Callable
from math import ceil

import numpy as np
from qtpy.QtCore import QEvent, QLineF, QPoint, QRect, Qt
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from nova_engine.geometry.ellipses import DRAWN_SIGMAS
from nova_engine.project.labels import Verdict
from nova_engine.review.questions import Question
from nova_napari.classifying import Classifying
from nova_napari.layers import markers
from nova_napari.notices import refusals_shown
from nova_napari.paging import PAGE, Page, Tile

_GAP, _SMALLEST_STAMP, _TICK = 3, 64, 7
"""In screen pixels."""
_VERDICT_COLOURS = {
    Verdict.SOURCE: markers.DETECTIONS.colour,
    Verdict.REJECT: markers.REJECTIONS.colour,
    Verdict.UNSURE: markers.UNSURE.colour,
}


class StampGrid(QWidget):
    """A click changes a stamp's answer. A right-click or a Ctrl-click goes to its place."""

    def __init__(self, page: Page, classifying: Classifying, go_to: Callable[[Question], object]) -> None:
        super().__init__()
        self._page, self._classifying, self._go_to = page, classifying, go_to
        self.message = ""
        """What is written where there are no stamps."""
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(4 * (_SMALLEST_STAMP + self._caption_height + _GAP))

    def cell(self, place: int) -> QRect:
        """Return where a stamp and its caption are drawn."""
        (pitch, columns), caption = self._layout(max(len(self._page.tiles), PAGE)), self._caption_height
        left = (self.width() + _GAP - columns * pitch) // 2 + place % columns * pitch
        return QRect(left, place // columns * (pitch + caption), pitch - _GAP, pitch - _GAP + caption)

    def resizeEvent(self, _event: QResizeEvent | None) -> None:  # noqa: N802
        pitch, columns = self._layout(PAGE)
        self._page.size = max(PAGE, columns * ((self.height() + _GAP) // (pitch + self._caption_height)))

    def _layout(self, count: int) -> tuple[int, int]:
        """Return the distance between columns and their number, such that so many stamps are as large as can be."""
        width, height, caption = self.width() + _GAP, self.height() + _GAP, self._caption_height
        return max((min(width // n, height // ceil(count / n) - caption), n) for n in range(1, count + 1))

    def paintEvent(self, _event: QPaintEvent | None) -> None:  # noqa: N802
        with QPainter(self) as painter:
            if not self._page.tiles:
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.message)
            for place, tile in enumerate(self._page.tiles):
                self._draw(painter, tile, self.cell(place))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        if event and (tile := self._tile_at(event.pos())):
            if event.button() == Qt.MouseButton.RightButton or event.modifiers() & Qt.KeyboardModifier.ControlModifier:
                with refusals_shown():
                    self._go_to(tile.question)
            else:
                tile.take_next_answer()
                self._page.changed.emit()

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:  # noqa: N802
        self._hover(self._tile_at(event.pos()) if event else None)

    def leaveEvent(self, _event: QEvent | None) -> None:  # noqa: N802
        self._hover(None)

    @property
    def _caption_height(self) -> int:
        return self.fontMetrics().height()

    def _hover(self, tile: Tile | None) -> None:
        if tile is not self._page.hovered:
            self._page.hovered = tile
            self._page.changed.emit()

    def _tile_at(self, point: QPoint) -> Tile | None:
        return next((tile for place, tile in enumerate(self._page.tiles) if self.cell(place).contains(point)), None)

    def _draw(self, painter: QPainter, tile: Tile, cell: QRect) -> None:
        side, verdict, name = cell.width(), *tile.answer
        colour = QColor(self._classifying.colours.get(name or "", _VERDICT_COLOURS[verdict]))
        levels = np.ascontiguousarray(tile.stamp.levels[::-1]).tobytes()
        pixels = len(tile.stamp.levels)
        picture = QImage(levels, pixels, pixels, pixels, QImage.Format.Format_Grayscale8)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, pixels > side)
        painter.drawImage(QRect(cell.x(), cell.y(), side, side), picture)

        # Two ticks point at the place, from outside the light that is to be judged.
        source, scale = tile.stamp.ellipse, side / pixels
        x, y = cell.x() + (source.x[0] + 0.5) * scale, cell.y() + side - (source.y[0] + 0.5) * scale
        gap = min(DRAWN_SIGMAS * source.a[0] * scale + 4, side / 2 - _TICK - 2)
        for pen in (QPen(QColor("black"), 4), QPen(colour, 2)):  # The black edge shows on a white source too.
            painter.setPen(pen)
            painter.drawLine(QLineF(x + gap, y, x + gap + _TICK, y))
            painter.drawLine(QLineF(x, y - gap, x, y - gap - _TICK))

        caption = QRect(cell.x(), cell.y() + side, side, cell.height() - side)
        painter.fillRect(caption, colour if tile.is_corrected else QColor("black"))
        if tile.is_corrected or tile is self._page.hovered:
            painter.setPen(QPen(colour, 2 if tile.is_corrected else 1))
            painter.drawRect(cell.adjusted(1, 1, -1, -1))
        painter.setPen(QColor("black") if tile.is_corrected else colour)
        words = self.fontMetrics().elidedText(tile.answer.words, Qt.TextElideMode.ElideRight, side)
        painter.drawText(caption, Qt.AlignmentFlag.AlignCenter, words)
