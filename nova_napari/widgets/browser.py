"""The catalogue under the image: its table and its scatter plot, linked with each other and with the canvas."""

from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QHBoxLayout, QLabel, QLineEdit, QSplitter, QVBoxLayout, QWidget

from nova_engine.errors import NovaError, counted
from nova_engine.geometry.ellipses import Integers
from nova_engine.jobs.catalogs import WriteTable
from nova_napari.console import add_points_layer
from nova_napari.measurements import Catalog
from nova_napari.notices import refusals_shown
from nova_napari.widgets.scatter import ScatterPlot
from nova_napari.widgets.section import FileMode, MenuButton, Parts, Section
from nova_napari.widgets.table import CatalogTable

_LEAST_ZOOM = 3.0
_FILE_TYPES = "Catalogues (*.fits *.ecsv *.csv *.vot *.reg)"


class CatalogBrowser(Section):
    """Filters the catalogue, and keeps the table, the plot and the image on the same selection."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.table, self.scatter = CatalogTable(self._choose), ScatterPlot(self._choose)
        self.filter, self.count = QLineEdit(), QLabel()
        self.filter.setPlaceholderText('Filter: SNR_WIN > 10 and CLASS == "star"')
        self.filter.editingFinished.connect(self._apply_filter)
        self.menu = MenuButton(
            "These rows",
            lambda: {
                "Select them": lambda: self.editor.select_sources(self._chosen().sources),
                "Save as a catalogue…": lambda: self.ask_for_path("Save", FileMode.AnyFile, self._save, _FILE_TYPES),
                "Add as a Points layer": lambda: add_points_layer(self.controller, self._chosen()),
            },
        )
        self.menu.setToolTip("The selected sources, or else all that pass the filter")
        left, top, halves = QWidget(), QHBoxLayout(), QSplitter()
        for widget in (self.filter, self.count, self.menu):
            top.addWidget(widget)
        column = QVBoxLayout(left)
        column.setContentsMargins(0, 0, 3, 0)
        column.addLayout(top)
        column.addWidget(self.table)
        for half, share in ((left, 550), (self.scatter, 450)):
            halves.addWidget(half)
            halves.setStretchFactor(halves.count() - 1, share)
        halves.setSizes([550, 450])
        self.add_row(halves)
        self._catalog: Catalog | None = None
        self._rows: Integers = np.empty(0, int)
        self._condition = ""
        self._colours: dict[str, str] = {}
        self._linked: tuple[object, ...] = ()
        for signal in (self.editor.changed, self.controller.measurements.changed):
            self.follow(signal)

    def refresh(self) -> None:
        measurements, editor = self.controller.measurements, self.editor
        measurements.request()
        if (
            catalog := measurements.catalog
        ) is not self._catalog or self.controller.overlays.class_colours != self._colours:
            self._catalog, self._colours = catalog, self.controller.overlays.class_colours
            self._show_rows()
        if catalog and (linked := (editor.selection, editor.focus)) != self._linked:
            self._linked = linked
            choice = catalog.rows_of(editor.selection), catalog.rows_of(editor.focus or editor.selection[:0])
            self.table.show_choice(*choice)
            self.scatter.show_choice(*choice)
        self.menu.setEnabled(catalog is not None)
        if catalog is None:
            self.count.setText("Measuring…" if self.controller.frame else "")
        elif editor.selection:
            self.count.setText(f"{len(editor.selection):,} selected")
        else:
            total = counted(len(catalog.table), "source")
            self.count.setText(total if len(self._rows) == len(catalog.table) else f"{len(self._rows):,} of {total}")

    @refusals_shown()
    def _show_rows(self) -> None:
        catalog, self._linked = self._catalog, ()
        self._rows = np.arange(len(catalog.table) if catalog else 0)
        try:
            if catalog:
                self._rows = self._rows[catalog.matching(self._condition)]
        finally:
            self.table.rows.show(catalog, self._rows)
            self.scatter.show_rows(catalog, self._rows, self._colours)

    def _apply_filter(self) -> None:
        if self.filter.text() != self._condition:
            self._condition = self.filter.text()
            self._show_rows()
            self.refresh()

    def _choose(self, rows: Integers) -> None:
        """Inspect one row and go to its place, or select several."""
        if not self._catalog:
            return
        sources = self._catalog.sources[rows]
        if len(rows) == 1:
            self.controller.reveal(sources.x[0], sources.y[0], max(self.controller.canvas.view.zoom, _LEAST_ZOOM))
            self.editor.inspect(sources)
        if len(rows) != 1 or self.editor.has_selection:
            self.editor.select_sources(sources if len(rows) > 1 else sources[:0])

    def _chosen(self) -> Catalog:
        if not self._catalog:
            raise NovaError("Wait for the sources to be measured.")
        rows = self._catalog.rows_of(self.editor.selection) if self.editor.selection else self.table.rows.rows
        return Catalog(self._catalog.table[rows])

    def _save(self, file: Path) -> None:
        self.submit(WriteTable(self.project, self._chosen().table, file if file.suffix else file.with_suffix(".fits")))
