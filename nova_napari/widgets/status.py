"""The foot of the panel: the place under the pointer, the compass and scale bar, and the work under way."""

from typing import Any

import numpy as np
from magicgui.widgets import ProgressBar
from napari.components import ViewerModel
from qtpy.QtCore import QLineF, QRectF, Qt
from qtpy.QtGui import QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from nova_engine.display.readout import Bearings, describe_place
from nova_engine.jobs.job import Cancelled, Event, Failed, Finished, Job, Lane, Noticed, Progressed
from nova_napari.layers import axes
from nova_napari.widgets.section import Parts, Section, button, enable, note

_ARM, _LONGEST_BAR = 11, 70


class Compass(QWidget):
    """North and east, and a bar as long on the screen as its angle is on the canvas."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedSize(124, 44)
        self.bearings: Bearings | None = None
        self.zoom = 1.0

    def paintEvent(self, event: QPaintEvent | None) -> None:  # noqa: N802
        if self.bearings is None:
            return
        painter, middle = QPainter(self), self.height() / 2
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for letter, (dx, dy) in self.bearings.directions.items():
            painter.drawLine(QLineF(middle, middle, middle + _ARM * dx, middle - _ARM * dy))
            painter.drawText(
                QRectF(middle + 17 * dx - 8, middle - 17 * dy - 8, 16, 16), Qt.AlignmentFlag.AlignCenter, letter
            )
        length, text = self.bearings.scale_bar(_LONGEST_BAR / self.zoom)
        painter.fillRect(
            QRectF(self.width() - length * self.zoom - 2, middle + 6, length * self.zoom, 2), painter.pen().color()
        )
        painter.drawText(QRectF(0, middle - 12, self.width() - 2, 16), Qt.AlignmentFlag.AlignRight, text)


class StatusSection(Section):
    def __init__(self, parts: Parts, viewer: ViewerModel) -> None:
        super().__init__(parts)
        self._viewer, jobs = viewer, self.controller.jobs
        self._frame: object = None
        self.readout, self.compass, self.message = note(), Compass(), note()
        self.progress = ProgressBar(min=0, max=100)
        self.cancel = button("Cancel", self._cancel)
        self.add_row(self.readout, self.compass)
        self.add_row(self.progress, self.cancel)
        self.add_row(self.message)
        viewer.cursor.events.position.connect(self._read_out)
        self.controller.canvas.view.changed.connect(self._point_compass)
        jobs.reported.connect(self._show_job)

    def refresh(self) -> None:
        jobs = self.controller.jobs
        busy = bool(jobs.under_way())
        enable(
            self.cancel,
            None if busy else "No work is under way.",
            "Stop. Labels and the model in use stay as they are.",
        )
        if not busy:
            self.progress.value = 0
        if self.controller.frame is not self._frame:
            self.readout.clear()
            if self.controller.project is None:
                self.message.clear()
        self._point_compass()

    def _cancel(self) -> None:
        jobs = self.controller.jobs
        jobs.workers[next((lane for lane in (Lane.GENERAL, Lane.TRAINING) if jobs.under_way(lane)), Lane.VIEW)].cancel()

    def _read_out(self) -> None:
        if (frame := self.controller.frame) and self.isVisible():
            self.readout.setText(describe_place(frame, *axes.to_xy(self._viewer.cursor.position)))

    def _point_compass(self) -> None:
        frame = self.controller.frame
        if frame is not self._frame:  # Once for each frame, at its centre: a WCS is too slow to ask at every pan.
            self._frame = frame
            self.compass.bearings = Bearings.at(frame.wcs, np.array(frame.pixels.shape[::-1]) / 2) if frame else None
        self.compass.zoom = self.controller.canvas.view.zoom
        self.compass.update()

    def _show_job(self, job: Job[Any], event: Event) -> None:
        match event:
            case Progressed(share, message):
                self.progress.value = round(100 * share)
                self.message.setText(f"{message}…")
            case Noticed(message) | Failed(message):
                self.message.setText(message)
            case Finished(result):
                self.message.setText(job.describe(result))
            case Cancelled():
                self.message.setText("" if job.lane is Lane.VIEW else "Cancelled.")
        self.refresh()
