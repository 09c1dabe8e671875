"""What the panel's pyqtgraph plots share: the theme's colours, and a fast way to draw many points."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.utils.theme import get_theme
from qtpy.QtCore import QRectF
from qtpy.QtGui import QFont, QPainter
from qtpy.QtWidgets import QWidget

from nova_engine.geometry.ellipses import Floats
from nova_napari.widgets.section import keyless

_TICK_POINTS = 8
_PLOT_MARGINS = (3, 3, 6, 5)
"""pyqtgraph would cut off the tails and underscores of the axes' labels."""


def still_plot(x_label: str, y_label: str) -> Any:
    """Make a plot with labelled axes that the mouse does not pan or zoom."""
    widget = keyless(pg.PlotWidget(enableMenu=False, labels={"bottom": x_label, "left": y_label}))
    widget.setMouseEnabled(False, False)
    widget.hideButtons()
    return widget


def apply_theme(parent: QWidget, theme_name: str) -> None:
    """Give every plot under a widget the colours of a napari theme, and leave pyqtgraph's global options alone."""
    theme, font = get_theme(theme_name), QFont()
    font.setPointSize(_TICK_POINTS)
    for view in parent.findChildren(pg.GraphicsView):
        view.setBackground(theme.background.as_hex())
        for axis in (item for item in view.scene().items() if isinstance(item, pg.AxisItem)):
            axis.setPen(theme.secondary.as_hex())
            axis.setTextPen(theme.text.as_hex())
            axis.setTickFont(font)
            axis.enableAutoSIPrefix(False)
        if isinstance(view, pg.PlotWidget):
            view.getPlotItem().layout.setContentsMargins(*_PLOT_MARGINS)


class Dots(pg.GraphicsObject):  # type: ignore[misc]
    """Points in groups of one colour and size. pyqtgraph's own scatter item is too slow for 100,000."""

    def __init__(self) -> None:
        super().__init__()
        self.groups: list[tuple[Floats, str, float]] = []

    def show_groups(self, groups: list[tuple[Floats, str, float]]) -> None:
        """Draw each group's (x, y) points in its colour, with its width in screen pixels."""
        self.groups = groups
        self.update()

    def boundingRect(self) -> QRectF:  # noqa: N802
        return self.viewRect() or QRectF()

    def viewRangeChanged(self) -> None:  # noqa: N802
        self.prepareGeometryChange()

    def paint(self, painter: QPainter, *_options: object) -> None:
        to_screen, area = painter.transform(), painter.transform().mapRect(self.boundingRect())
        painter.resetTransform()
        for points, colour, width in self.groups:
            x, y = (points * [to_screen.m11(), to_screen.m22()] + [to_screen.dx(), to_screen.dy()]).T
            inside = (x >= area.left()) & (x <= area.right()) & (y >= area.top()) & (y <= area.bottom())
            # Each screen pixel is drawn once, however many points fall on it.
            stride = int(area.right()) + 2
            pixels = np.flatnonzero(np.bincount(y[inside].clip(0).astype(int) * stride + x[inside].clip(0).astype(int)))
            polygon = pg.functions.create_qpolygonf(len(pixels))
            pg.functions.ndarray_from_qpolygonf(polygon)[:] = np.column_stack(np.divmod(pixels, stride)[::-1])
            painter.setPen(pg.mkPen(colour, width=width))
            painter.drawPoints(polygon)
