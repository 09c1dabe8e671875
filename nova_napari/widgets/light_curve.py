"""The inspected source on each image, with its light curve or its colours."""

from html import escape
from typing import Any

import numpy as np
import pyqtgraph as pg
from astropy.table import Table
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QPixmap
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem

from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.windows import Window
from nova_engine.jobs.measure import CutStamps
from nova_engine.multi_image.plots import SourcePlot
from nova_napari.notices import refusals_shown
from nova_napari.widgets.section import Parts, Section, check_box, enable, keyless, note

_STAMP_SIDE = 44
"""In screen pixels."""
_STAMP_FWHMS = 3
"""A stamp reaches this far to each side of the source."""
_STAMPS_AT_ONCE = 10
"""Each needs its image to be read, so only those in sight are cut."""
_COLOURS = ("#56b4e9", "#e69f00", "#00c08b", "#cc79a7", "#f0e442")
"""Of the filters, from a palette that colour-blind readers tell apart."""


class SourceOnEachImage(Section):
    """A plot and a strip of stamps. A click on either shows that image."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._measuring = measuring = parts.measuring
        self._shown: tuple[object, int | None] = (None, None)
        self._rows = Table()
        self._points: SourcePlot | None = None
        self._asked: set[int] = set()
        self.title = note()
        self.comparison = check_box("Comparison star", self._set_comparison)
        self.plot = keyless(pg.PlotWidget(enableMenu=False))
        self.plot.setFixedHeight(140)
        self._current = pg.ScatterPlotItem(size=11, brush=None, pen=pg.mkPen("#ff6a2a", width=2))
        self.stamps = keyless(QListWidget())
        self.stamps.setViewMode(QListView.ViewMode.IconMode)
        self.stamps.setMovement(QListView.Movement.Static)
        self.stamps.setWrapping(False)
        self.stamps.setIconSize(QSize(_STAMP_SIDE, _STAMP_SIDE))
        self.stamps.setFixedHeight(_STAMP_SIDE + 24)
        self.stamps.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.stamps.itemClicked.connect(lambda item: self._show_image(self.stamps.row(item)))
        self.stamps.horizontalScrollBar().valueChanged.connect(lambda _: self._cut_stamps())
        self.add_row(self.title, self.comparison)
        self.add_row(self.plot)
        self.add_row(self.stamps)
        self.follow(measuring.changed)

    def refresh(self) -> None:
        result, number = self._measuring.result, self._measuring.number
        for widget in (self.title, self.plot, self.stamps, self.comparison.native):
            widget.setVisible(result is not None and number is not None)
        if result is None or number is None:
            self._shown = None, None
            return
        if self._shown != (result, number) or self._points is None:
            self._shown, self._rows = (result, number), result.source(number)
            self._points = SourcePlot.of(self._rows)
            self._draw(self._points)
            self._list_images()
        points = self._points
        self.title.setText(
            points.colours
            or f"Source {number}, variability {self._rows['VARIABILITY'][0]:.1f}".removesuffix(", variability nan")
        )
        self.comparison.native.setVisible(not points.bands)
        self.comparison.native.setChecked(number in result.comparison)
        enable(self.comparison, None, "Whether the other sources' fluxes are measured against this one.")
        on_show = np.flatnonzero(self._rows["IMAGE_NAME"] == (self.controller.image and self.controller.image.name))
        self.stamps.setCurrentRow(int(self._order.tolist().index(on_show[0])) if len(on_show) else -1)
        on_show = on_show[np.isfinite(points.y[on_show])]
        self._current.setData(points.x[on_show], points.y[on_show])
        self._cut_stamps()

    @property
    def _order(self) -> np.ndarray:
        """The rows in the order of the plot's x axis, which the stamps follow."""
        return np.argsort(self._points.x, kind="stable") if self._points else np.empty(0, int)

    def _draw(self, points: SourcePlot) -> None:
        self.plot.clear()
        for place, in_filter in enumerate(points.series.values()):
            rows, colour = np.flatnonzero(in_filter & np.isfinite(points.y)), _COLOURS[place % len(_COLOURS)]
            x, y = points.x[rows], points.y[rows]
            self.plot.addItem(pg.ErrorBarItem(x=x, y=y, height=2 * np.nan_to_num(points.error[rows]), pen=colour))
            dots = pg.ScatterPlotItem(x, y, data=rows, size=5, pen=None, brush=colour)
            dots.sigClicked.connect(self._on_dot)
            self.plot.addItem(dots)
        self.plot.addItem(self._current)
        filters = [
            f'<span style="color: {_COLOURS[place % len(_COLOURS)]}">{escape(name)}</span>'
            for place, name in enumerate(points.series)
        ]
        self.plot.setLabels(left=points.y_label, bottom=" ".join([points.x_label, *filters * (len(filters) > 1)]))
        for side in ("left", "bottom"):
            self.plot.getAxis(side).enableAutoSIPrefix(False)
        self.plot.getAxis("bottom").setTicks([list(enumerate(points.bands))] if points.bands else None)
        self.plot.invertY(points.y_label == "Magnitude")
        self.plot.enableAutoRange()

    def _list_images(self) -> None:
        self._asked = set()
        self.stamps.clear()
        for name in self._rows["IMAGE_NAME"][self._order]:
            item = QListWidgetItem(_icon(np.full((1, 1), np.nan)), "")
            item.setToolTip(f"<p>{escape(name)}</p>")
            item.setSizeHint(QSize(_STAMP_SIDE + 4, _STAMP_SIDE + 4))
            self.stamps.addItem(item)

    def _cut_stamps(self) -> None:
        first = max(0, self.stamps.indexAt(self.stamps.rect().center() * 0.1).row())
        ids, items, windows = {image.name: image.id for image in self.controller.images}, {}, []
        for item in range(first, min(first + _STAMPS_AT_ONCE, self.stamps.count())):
            row = self._rows[self._order[item]]
            if item not in self._asked and row["IMAGE_NAME"] in ids and np.isfinite(row["FLUX_FIT"]):
                reach = round(_STAMP_FWHMS * float(np.median(self._rows["PSF_FWHM"])))
                left, bottom = (round(row[name]) - 1 - reach for name in ("X_IMAGE", "Y_IMAGE"))
                windows.append((ids[row["IMAGE_NAME"]], Window(left, bottom, 2 * reach + 1)))
                items[ids[row["IMAGE_NAME"]]] = item
                self._asked.add(item)
        asked = self._asked

        def show(stamps: dict[int, Floats]) -> None:
            for image, stamp in stamps.items() if asked is self._asked else ():
                self.stamps.item(items[image]).setIcon(_icon(stamp))

        if windows:
            self.submit(CutStamps(self.project, tuple(windows)), show)

    def _on_dot(self, _item: object, dots: Any) -> None:
        self._show_image(self._order.tolist().index(dots[0].data()))

    @refusals_shown()
    def _show_image(self, item: int) -> None:
        self._measuring.show_image(self._rows["IMAGE_NAME"][self._order[item]])

    def _set_comparison(self, wanted: bool) -> None:
        if (result := self._measuring.result) and (number := self._measuring.number) is not None:
            with refusals_shown():
                self._measuring.use_comparison([n for n in result.comparison if n != number] + [number] * wanted)
            self.refresh()


def _icon(stamp: Floats) -> QIcon:
    """Draw a stamp on an asinh scale in units of its own noise, with the origin at the lower left."""
    shades = np.zeros(stamp.shape)
    if (known := np.isfinite(stamp)).any():
        low, sky = np.quantile(stamp[known], [0.1, 0.4])
        shades = np.arcsinh(np.where(known, stamp - low, 0).clip(0) / (3 * (sky - low) or 1))
    grey = np.ascontiguousarray(255 * shades[::-1] / max(shades.max(), 2), np.uint8)
    picture = pg.functions.ndarray_to_qimage(grey, pg.QtGui.QImage.Format.Format_Grayscale8)
    icon, pixmap = QIcon(), QPixmap.fromImage(picture.scaled(_STAMP_SIDE, _STAMP_SIDE).copy())
    for mode in (QIcon.Mode.Normal, QIcon.Mode.Selected):  # Qt would otherwise tint the selected stamp.
        icon.addPixmap(pixmap, mode)
    return icon
