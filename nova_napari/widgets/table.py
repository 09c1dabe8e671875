"""The catalogue as a table that can be sorted."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QItemSelection, QItemSelectionModel, QModelIndex, Qt
from qtpy.QtGui import QColor, QKeyEvent
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from nova_engine.geometry.ellipses import Integers
from nova_napari.layers.markers import SELECTED
from nova_napari.measurements import Catalog

_FIRST_COLUMNS = (
    *("NUMBER", "CLASS", "ALPHA_J2000", "DELTA_J2000", "MAG_FIT", "MAGERR_FIT", "FLUX_FIT", "FLUXERR_FIT", "FLAGS"),
    *("SNR_WIN", "SCORE", "X_IMAGE", "Y_IMAGE", "FWHM_IMAGE", "VERDICT"),
)
_FORMATS = {"ALPHA": ".6f", "DELTA": ".6f", "X": ".2f", "Y": ".2f", "MAG": ".3f", "SCORE": ".2f", "CLASS": ".2f"}
"""By the start of a column's name."""
_ROW_HEIGHT, _PADDING, _TINT = 18, 20, 70
_WIDEST_USUAL = "00000"


class Rows(QAbstractTableModel):
    """Shows some of a catalogue's rows. `rows` holds their numbers in the catalogue, in the order on show."""

    def __init__(self) -> None:
        super().__init__()
        self.catalog: Catalog | None = None
        self.rows: Integers = np.empty(0, int)
        self.names: list[str] = []
        self.tinted: set[int] = set()
        self._sorting: tuple[str, Qt.SortOrder] | None = None

    def show(self, catalog: Catalog | None, rows: Integers) -> None:
        self.beginResetModel()
        self.catalog, self.rows, names = catalog, rows, list(catalog.columns) if catalog else []
        self.names = [name for name in dict.fromkeys([*_FIRST_COLUMNS, *names]) if name in names]
        if catalog and self._sorting and self._sorting[0] in names:
            name, order = self._sorting
            values = catalog.columns[name].iloc[rows]
            self.rows = values.sort_values(ascending=order == Qt.SortOrder.AscendingOrder).index.to_numpy()
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self.names):
            self._sorting = self.names[column], order
            self.show(self.catalog, self.rows)

    def rowCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(self.names)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:  # noqa: N802
        if orientation != Qt.Orientation.Horizontal or not self.catalog or section >= len(self.names):
            return None
        name = self.names[section]
        if role == Qt.ItemDataRole.ToolTipRole and (column := self.catalog.table.columns.get(name)) is not None:
            return f"{column.description} ({column.unit})" if column.unit else column.description
        return name if role == Qt.ItemDataRole.DisplayRole else None

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        row = int(self.rows[index.row()])
        if role == Qt.ItemDataRole.BackgroundRole and row in self.tinted:
            return QColor(*QColor(SELECTED.colour).getRgb()[:3], _TINT)
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role != Qt.ItemDataRole.DisplayRole or not self.catalog:
            return None
        value = self.catalog.arrays[name := self.names[index.column()]][row]
        if not isinstance(value, np.floating):
            return str(value)
        return format(value, next((form for start, form in _FORMATS.items() if name.startswith(start)), ".5g"))


class CatalogTable(QTableView):
    """Calls `on_choice` with the catalogue's rows that the user has picked."""

    def __init__(self, on_choice: Callable[[Integers], None]) -> None:
        super().__init__()
        self.rows, self._on_choice, self._following = Rows(), on_choice, False
        self._fitted: list[str] = []
        self.setModel(self.rows)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        across, down = cast(QHeaderView, self.horizontalHeader()), cast(QHeaderView, self.verticalHeader())
        across.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.rows.modelReset.connect(self._fit_columns)
        across.setHighlightSections(False)
        down.setMinimumSectionSize(_ROW_HEIGHT)
        down.setDefaultSectionSize(_ROW_HEIGHT)
        down.hide()
        self._selection = cast(QItemSelectionModel, self.selectionModel())
        self._selection.selectionChanged.connect(self._on_selection)

    def show_choice(self, selected: Integers, inspected: Integers) -> None:
        """Tint the catalogue's selected rows, and go to the inspected one."""
        self._following = True
        self.rows.tinted = set(selected.tolist())
        places = np.flatnonzero(np.isin(self.rows.rows, selected if len(selected) else inspected))
        if not np.array_equal(np.sort(self._picked()), np.sort(self.rows.rows[places])):
            self.clearSelection()
            if len(places):
                index = self.rows.index(int(places[0]), max(self.columnAt(0), 0))
                self.scrollTo(index, QAbstractItemView.ScrollHint.PositionAtCenter)
                if not len(selected):
                    self.setCurrentIndex(index)
        self._following = False
        if viewport := self.viewport():
            viewport.update()

    def _fit_columns(self) -> None:
        """Make new columns as wide as their names and first values. Qt's own way is slow for a long table."""
        if (rows := self.rows).names != self._fitted and len(rows.rows):
            self._fitted, width = rows.names, self.fontMetrics().horizontalAdvance
            for column, name in enumerate(rows.names):
                texts = [name, _WIDEST_USUAL, str(rows.index(0, column).data())]
                self.setColumnWidth(column, max(map(width, texts)) + _PADDING)
        elif not rows.names:
            self._fitted = []

    def _picked(self) -> Integers:
        spans = self._selection.selection()
        pieces = [self.rows.rows[spans[i].top() : spans[i].bottom() + 1] for i in range(len(spans))]
        return np.unique(np.concatenate([np.empty(0, int), *pieces]))

    def _on_selection(self, _selected: QItemSelection) -> None:
        if not self._following and len(rows := self._picked()):
            self._on_choice(rows)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        """Move through the rows with the arrows. Letters are Nova's keys, and go on to the viewer."""
        if event is not None and event.text():
            event.ignore()
        else:
            super().keyPressEvent(event)
