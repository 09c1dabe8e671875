"""The foot of the panel: the place under the pointer, the work under way, and the last message."""

from html import escape
from typing import Any

from qtpy.QtWidgets import QProgressBar

from nova_engine.display.coordinates import describe_place
from nova_engine.jobs.job import Cancelled, Event, Failed, Finished, Job, Lane, Noticed, Outcome, Progressed
from nova_napari import notices
from nova_napari.layers.markers import REJECTIONS
from nova_napari.widgets.section import Parts, Section, button, keep_two_lines, note

_PRECEDENCE = (Lane.LABELS, Lane.GENERAL, Lane.TRAINING, Lane.VIEW)
"""Of several jobs under way, the bar shows the one in the first of these lanes, and Cancel stops it."""
_HOW_TO_READ = "Scroll to zoom, drag to pan, and right-drag for contrast. Point at a pixel to read its value here."
_LONGEST_MESSAGE = 300
"""In characters. The tooltip holds all of a longer one."""


class StatusSection(Section):
    """Shows the readout, the progress of the work in front, and the last message."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        controller = self.controller
        self.readout, self.message, self.progress = note(), note(), QProgressBar()
        self.cancel = button("Cancel", self._cancel)
        self.cancel.tooltip = "Stop. Your labels and the model in use stay as they are."
        self.add_row(self.message)
        self.add_row(self.progress, self.cancel)
        self.add_row(self.readout)
        self.message.hide()
        self._has_pointed = False
        self._steps: dict[Lane, Progressed] = {}
        self._told: dict[Lane, list[str]] = {lane: [] for lane in Lane}
        controller.viewer.cursor.events.position.connect(self._on_pointer)
        controller.canvas.contrast_changed.connect(self._read_out)
        controller.jobs.reported.connect(self._show_job)
        self.follow(controller.loader.changed)
        notices.posted.connect(self._show_message)

    def refresh(self) -> None:
        keep_two_lines(self.readout)
        lane, reading = self._lane_in_front(), self.controller.loader.under_way
        for widget in (self.progress, self.cancel.native):
            widget.setVisible(bool(lane or reading))
        if step := Progressed(0, f"Reading {reading.name}") if reading else self._steps.get(lane) if lane else None:
            self.progress.setValue(round(100 * step.share))
            self.progress.setFormat(f"{step.message}…".replace("%", "\N{FULLWIDTH PERCENT SIGN}"))

    def _lane_in_front(self) -> Lane | None:
        return next((lane for lane in _PRECEDENCE if self.controller.jobs.under_way(lane)), None)

    def _cancel(self) -> None:
        if self.controller.loader.under_way:
            self.controller.loader.cancel()
        elif lane := self._lane_in_front():
            self.controller.jobs.workers[lane].cancel()

    def _on_pointer(self) -> None:
        self._has_pointed = True
        self._read_out()

    def _read_out(self) -> None:
        frame, canvas, text = self.controller.frame, self.controller.canvas, ""
        if frame and canvas.pixels is not None and self._has_pointed and self.isVisible():
            pixels = frame.stored_pixels if canvas.pixels is frame.pixels else canvas.pixels
            text = describe_place(frame, pixels, *canvas.view.to_frame(self.controller.viewer.cursor.position))
        self.readout.setText(text or (_HOW_TO_READ if frame else ""))

    def _show_message(self, message: str, is_error: bool) -> None:
        self.message.setText(message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}…")
        self.message.setToolTip(f"<p>{escape(message)}</p>")
        self.message.setStyleSheet(f"color: {REJECTIONS.colour}" if is_error else "")
        self.message.setVisible(bool(message))

    def _show_job(self, job: Job[Any], event: Event) -> None:
        told = self._told[job.lane]
        match event:
            case Progressed() if job is self.controller.jobs.under_way(job.lane)[0]:
                self._steps[job.lane] = event
            case Noticed(message):
                told.append(message)
            case Finished(result) if text := " ".join([job.describe(result), *told]).strip():
                notices.inform(text)
            case Failed(message):
                notices.refuse(message)
            case Cancelled():
                notices.inform("Cancelled.")
        if isinstance(event, Outcome):
            told.clear()
            if waiting := self.controller.jobs.under_way(job.lane):
                self._steps[job.lane] = Progressed(0, waiting[0].title)
        self.refresh()
