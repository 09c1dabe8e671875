"""The tab with the detections as a table, linked both ways to the canvas."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QItemSelection, QModelIndex, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from nova_engine.sources import Sources
from nova_napari.layers.markers import DETECTIONS
from nova_napari.widgets.inspector import Inspector
from nova_napari.widgets.section import Parts, Section

_FORMATS = {"X": ".1f", "Y": ".1f", "A": ".2f", "B": ".2f", "θ": ".0f", "Score": ".2f"}
_LEAST_ZOOM = 3.0


class _Rows(QAbstractTableModel):
    """As in the catalogue: 1-based, and in degrees."""

    def __init__(self) -> None:
        super().__init__()
        self.ellipses = self.given = Sources.empty()
        self._sorting = 5, Qt.SortOrder.DescendingOrder

    def rowCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(self.ellipses)

    def columnCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(_FORMATS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:  # noqa: N802
        return (
            list(_FORMATS)[section]
            if (orientation, role) == (Qt.Orientation.Horizontal, Qt.ItemDataRole.DisplayRole)
            else None
        )

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        source = self.ellipses[[index.row()]]
        (x, y, a, b, theta), [score] = source.columns[:, 0], source.score
        return format(
            (x + 1, y + 1, a, b, np.degrees(theta), score)[index.column()], list(_FORMATS.values())[index.column()]
        )

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._sorting = column, order
        self.beginResetModel()
        self.ellipses = self.given[
            np.argsort(
                [*self.given.columns, self.given.score][column] * (1 if order == Qt.SortOrder.AscendingOrder else -1),
                kind="stable",
            )
        ]
        self.endResetModel()

    def show(self, ellipses: Sources) -> None:
        if ellipses is not self.given:
            self.given = ellipses
            self.sort(*self._sorting)


class _View(QTableView):
    def show_rows(self, rows: _Rows, on_selection: Callable[[QItemSelection], None]) -> None:
        self.setModel(rows)
        self.setSortingEnabled(True)
        self.sortByColumn(len(_FORMATS) - 1, Qt.SortOrder.DescendingOrder)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        across, down, selection = cast(
            tuple[Any, ...], (self.horizontalHeader(), self.verticalHeader(), self.selectionModel())
        )
        across.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        across.setMinimumSectionSize(30)
        down.setDefaultSectionSize(18)
        down.hide()
        selection.selectionChanged.connect(on_selection)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        """The arrows move through the rows. Letters are Nova's keys, and go on to the viewer."""
        if event is not None and event.text():
            event.ignore()
        else:
            super().keyPressEvent(event)


class TableTab(Section):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.table, self.model, self.inspector = _View(), _Rows(), Inspector(parts)
        self.table.show_rows(self.model, self._on_selection)
        self.add_row(self.table)
        self.add_row(self.inspector)
        self._following = False
        self.follow(self.editor.changed)

    def refresh(self) -> None:
        self._following = True
        self.model.show(cast(Sources, self.controller.overlays.marked.get(DETECTIONS) or Sources.empty()))
        rows, focus = self.model.ellipses, self.editor.focus
        distance = np.hypot(rows.x - focus.x, rows.y - focus.y) if focus else np.empty(0)
        if distance.min(initial=9) < 1.5:
            self.table.selectRow(row := int(distance.argmin()))
            self.table.scrollTo(self.model.index(row, 0))
        else:
            self.table.clearSelection()
        self._following = False

    def _on_selection(self, selected: QItemSelection) -> None:
        if selected.indexes() and not self._following:
            source = self.model.ellipses[[selected.indexes()[0].row()]]
            canvas = self.controller.canvas
            self.controller.reveal(source.x[0], source.y[0], max(canvas.view.zoom, _LEAST_ZOOM))
            self.editor.inspect(source)
