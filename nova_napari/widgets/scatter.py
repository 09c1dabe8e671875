"""A scatter plot of two columns of the catalogue, with a lasso."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QHBoxLayout, QLabel, QVBoxLayout, QWidget

from nova_engine.geometry.ellipses import Floats, Integers
from nova_engine.geometry.polygons import inside_polygon
from nova_napari.layers.markers import DETECTIONS, SELECTED, SOURCES
from nova_napari.measurements import Catalog
from nova_napari.notices import refusals_shown
from nova_napari.widgets.plots import Dots
from nova_napari.widgets.section import check_box, keyless, narrow

_AIM = 8.0
"""A click picks the nearest point within this many screen pixels."""
_MANY_POINTS = 3000
_RANGE_QUANTILES = (0.001, 0.999)
"""The axes leave out the wildest values, which would squeeze all others into a corner."""


class _LassoBox(pg.ViewBox):  # type: ignore[misc]
    """A left drag draws a lasso. The wheel zooms, and the other buttons pan."""

    def __init__(self, on_lasso: Callable[[Floats], None], on_click: Callable[[Floats], None]) -> None:
        super().__init__(enableMenu=False)
        self._on_lasso, self._on_click = on_lasso, on_click
        self._path: list[tuple[float, float]] = []
        self._line = pg.PlotCurveItem(pen=pg.mkPen(SELECTED.colour, width=1.5))
        self.addItem(self._line, ignoreBounds=True)

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:  # noqa: N802
        event.accept()
        if event.button() != Qt.MouseButton.LeftButton or axis is not None:
            self.translateBy(self.mapToView(event.lastPos()) - self.mapToView(event.pos()))
            return
        places = [event.buttonDownPos(), event.pos()] if event.isStart() else [event.pos()]
        self._path += [(point.x(), point.y()) for point in map(self.mapToView, places)]
        outline = np.array([*self._path, self._path[0]])
        self._line.setData(*outline.T)
        if event.isFinish():
            self._path = []
            self._line.clear()
            self._on_lasso(outline)

    def mouseClickEvent(self, event: Any) -> None:  # noqa: N802
        event.accept()
        point = self.mapToView(event.pos())
        self._on_click(np.array([point.x(), point.y()]))


class _Ticks(pg.AxisItem):  # type: ignore[misc]
    """Writes a logarithmic axis in plain numbers, where pyqtgraph has 10 to a power."""

    def logTickStrings(self, values: list[float], _scale: float, _spacing: float) -> list[str]:  # noqa: N802
        return [f"{10.0**value:.4g}" for value in values]


class Axis:
    """The choice of what an axis shows: a column, or arithmetic on columns."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.column = QComboBox()
        self.column.setEditable(True)
        self.column.setInsertPolicy(QComboBox.InsertPolicy.InsertAtTop)
        self.column.setToolTip("Choose a column, or type arithmetic such as MAG_APER - MAG_FIT")
        self.column.activated.connect(lambda _row: self._choose(on_change))
        narrow(self.column)
        self.log = check_box("log", lambda _: on_change())
        self.expression = ""

    def offer(self, names: list[str], default: str) -> None:
        """List these columns. The choice stays, unless it is a column that has gone."""
        if not self.expression or (self.expression.isidentifier() and self.expression not in names):
            self.expression, self.log.value = default, default.startswith(("FLUX", "FWHM"))
        self.column.clear()
        self.column.addItems(names)
        self.column.setCurrentText(self.expression)
        if field := self.column.lineEdit():
            field.setCursorPosition(0)

    def values(self, catalog: Catalog) -> Floats:
        values = catalog.numbers(self.expression)
        return np.log10(np.where(values > 0, values, np.nan)) if self.log.value else values

    def _choose(self, on_change: Callable[[], None]) -> None:
        self.expression = self.column.currentText()
        self.log.value = self.expression.startswith("FLUX") and self.expression.isidentifier()
        on_change()


class ScatterPlot(QWidget):
    """Calls `on_choice` with the catalogue's rows that the user has clicked or lassoed."""

    def __init__(self, on_choice: Callable[[Integers], None]) -> None:
        super().__init__()
        self._on_choice = on_choice
        self.across, self.up = Axis(self._rescale), Axis(self._rescale)
        self.box = _LassoBox(self.lasso, self._pick)
        self.plot = keyless(
            pg.PlotWidget(viewBox=self.box, axisItems={side: _Ticks(side) for side in ("bottom", "left")})
        )
        self.plot.hideButtons()
        self.plot.setToolTip("Drag a lasso to select, or click a point. Scroll to zoom, and right-drag to pan.")
        self.dots = Dots()
        self._ring = pg.ScatterPlotItem(size=12, pen=pg.mkPen(SOURCES.colour, width=2), brush=None)
        for item in (self.dots, self._ring):
            self.box.addItem(item, ignoreBounds=True)
        self.points: Floats = np.empty((0, 2))
        """The place in the plot of each row of the catalogue."""
        self._catalog: Catalog | None = None
        self._rows = self._selected = self._inspected = np.empty(0, int)
        self._colours: dict[str, str] = {}
        choices, column = QHBoxLayout(), QVBoxLayout(self)
        for name, axis in (("x", self.across), ("y", self.up)):
            choices.addWidget(QLabel(name))
            choices.addWidget(axis.column, stretch=1)
            choices.addWidget(axis.log.native)
        column.setContentsMargins(3, 0, 0, 0)
        column.addLayout(choices)
        column.addWidget(self.plot)

    def show_rows(self, catalog: Catalog | None, rows: Integers, colours: dict[str, str]) -> None:
        """Plot some rows of a catalogue, with a colour for each class."""
        is_first = self._catalog is None
        self._catalog, self._rows, self._colours = catalog, rows, colours
        self._selected = self._inspected = np.empty(0, int)
        if catalog:
            names = [name for name, values in catalog.arrays.items() if values.dtype.kind in "iuf"]
            self.across.offer(names, "MAG_FIT" if "MAG_FIT" in names else "FLUX_FIT")
            self.up.offer(names, "FWHM_IMAGE")
        self._rescale() if is_first else self._place_points()

    def show_choice(self, selected: Integers, inspected: Integers) -> None:
        self._selected, self._inspected = selected, inspected
        self._draw()

    def lasso(self, outline: Floats) -> None:
        self._on_choice(self._rows[inside_polygon(outline, self.points[self._rows])])

    def _pick(self, place: Floats) -> None:
        distance = np.nan_to_num(
            np.hypot(*((self.points[self._rows] - place) / self.box.viewPixelSize()).T), nan=np.inf
        )
        self._on_choice(self._rows[distance <= min(distance.min(initial=np.inf), _AIM)][:1])

    @refusals_shown()
    def _place_points(self) -> None:
        catalog = self._catalog
        self.points = np.full((len(catalog.table) if catalog else 0, 2), np.nan)
        try:
            if catalog:
                self.points = np.column_stack([self.across.values(catalog), self.up.values(catalog)])
        finally:
            self._draw()

    def _rescale(self) -> None:
        self._place_points()
        for side, axis in (("bottom", self.across), ("left", self.up)):
            self.plot.getAxis(side).setLogMode(axis.log.value)
            self.plot.setLabel(side, axis.expression)
        self.box.invertY(self.up.expression.startswith("MAG_") and self.up.expression.isidentifier())
        points = self.points[self._rows]
        if len(points := points[np.isfinite(points).all(axis=1)]):
            across, up = np.quantile(points, _RANGE_QUANTILES, axis=0).T
            self.box.setRange(xRange=across, yRange=up, padding=0.05)

    def _draw(self) -> None:
        rows, width = self._rows, 2.0 if len(self._rows) > _MANY_POINTS else 3.5
        groups = []
        if self._catalog and "CLASS" in self._catalog.arrays:
            classes = self._catalog.arrays["CLASS"]
            for name, colour in self._colours.items():
                groups.append((self.points[rows[classes[rows] == name]], colour, width))
                rows = rows[classes[rows] != name]
        groups += [(self.points[rows], DETECTIONS.colour, width), (self.points[self._selected], SELECTED.colour, 4.5)]
        self.dots.show_groups(groups)
        inspected = self.points[self._inspected]
        self._ring.setData(pos=inspected[np.isfinite(inspected).all(axis=1)])
