"""Measuring the curated sources on all the project's images, and the sources that vary most."""

from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from nova_engine.errors import counted
from nova_engine.jobs.measure import LabelFromOtherFrames
from nova_napari.notices import inform
from nova_napari.widgets.section import FileMode, Parts, Section, button, enable, keyless, note

_RANKED = 100
"""The rows of the list of variables. The saved table has them all."""
_FILE_TYPES = "FITS (*.fits);;CSV (*.csv);;ECSV (*.ecsv);;VOTable (*.vot)"


class ManyImages(Section):
    """The controls for forced photometry, and for labels from other frames."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._measuring = measuring = parts.measuring
        self._shown: object = None
        self.measure = button("Measure on all images", measuring.measure)
        self.label = button(
            "Label from other frames", lambda: self.submit(LabelFromOtherFrames(self.project, self.image.id))
        )
        self.summary = note()
        self.ranking = keyless(QTableWidget(0, 3))
        self.ranking.setHorizontalHeaderLabels(["Source", "Variability", "Scatter"])
        self.ranking.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.ranking.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.ranking.setToolTip("The most variable first. A constant source has a variability of about 1.")
        self.ranking.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.ranking.verticalHeader().hide()
        self.ranking.verticalHeader().setDefaultSectionSize(20)
        self.ranking.setFixedHeight(130)
        self.ranking.cellClicked.connect(lambda row, _: measuring.inspect(int(self.ranking.item(row, 0).text())))
        self.automatic = button("Let Nova choose comparison stars", lambda: measuring.use_comparison(None))
        self.save_long = button("Save light curves…", lambda: self._ask_to_save(wide=False))
        self.save_wide = button("Save colours…", lambda: self._ask_to_save(wide=True))
        self.add_row(self.measure, self.label)
        for widget in (self.summary, self.ranking, self.automatic):
            self.add_row(widget)
        self.add_row(self.save_long, self.save_wide)
        self.follow(measuring.changed)

    def refresh(self) -> None:
        result = self._measuring.result
        too_few = self.no_image or (None if len(self.controller.images) > 1 else "Add more images of this sky first.")
        enable(self.measure, too_few, "Measure this image's sources, as you have curated them, on every image.")
        enable(self.label, too_few, "Mark what repeats on the sky, and reject what stays with the detector.")
        enable(self.automatic, None, "Drop your own choice of comparison stars.")
        enable(self.save_long, None, "Write a row for each source on each image.")
        enable(self.save_wide, None, "Write a row for each source, with columns for each band.")
        for widget in (self.summary, self.save_long.native, self.save_wide.native):
            widget.setVisible(result is not None)
        self.automatic.native.setVisible(result is not None and result.chosen is not None)
        if result is not self._shown:
            self._shown = result
            self._fill_ranking()
        self.ranking.setVisible(self.ranking.rowCount() > 0)
        self.summary.setText(self._in_words())

    def save(self, path: Path, wide: bool) -> None:
        """Write the long table, or the wide one."""
        if self._measuring.result:
            self._measuring.result.write(path := path if path.suffix else path.with_suffix(".fits"), wide)
            inform(f"Saved {path.name}.")

    def _ask_to_save(self, wide: bool) -> None:
        self.ask_for_path("Save the measurements", FileMode.AnyFile, lambda path: self.save(path, wide), _FILE_TYPES)

    def _in_words(self) -> str:
        if not (result := self._measuring.result):
            return ""
        sources, images = counted(result.sources.listed, "source"), counted(len(result.images), "image")
        text = f"{sources} of {result.sources.name} on {images}"
        text += f", with {counted(len(result.comparison), 'comparison star')}." if self.ranking.rowCount() else "."
        if result.failures:
            text += f" {counted(len(result.failures), 'image')} left out. {result.failures[0]}"
        if self._measuring.is_stale:
            return f"{text} Your labels or the model have changed since."
        return f"{text} Inspect a source to see its light curve or its colours."

    def _fill_ranking(self) -> None:
        rows = []
        if result := self._measuring.result:
            ranked = result.variability
            ranked = ranked[ranked["LISTED"] & np.isfinite(ranked["VARIABILITY"])][:_RANKED]
            rows = list(ranked.iterrows("NUMBER", "VARIABILITY", "SCATTER"))
        self.ranking.setRowCount(len(rows))
        for row, (number, variability, scatter) in enumerate(rows):
            for column, text in enumerate(
                (str(number), f"{variability:.1f}", f"{scatter:.1%}" if scatter >= 0 else "")
            ):
                self.ranking.setItem(row, column, QTableWidgetItem(text))
