"""The panel's worker processes, whose events arrive on Qt's thread."""

from collections.abc import Callable
from typing import Any

from napari.utils.notifications import show_error
from psygnal import Signal
from qtpy import QtCore

from nova_engine.jobs.worker import Event, Job, Worker
from nova_engine.project.project import Project
from nova_napari.notices import refusals_shown

VIEWING = ("candidates", "detections", "ellipses")
"""These serve the image on show, and are dropped when the user moves on."""


class _Bridge(QtCore.QObject):
    reported = QtCore.Signal(object)


class Jobs:
    """Three workers, each started when first needed, so that neither training nor an export holds up the view."""

    reported = Signal(Event)
    started_or_ended = Signal()

    def __init__(self) -> None:
        self._bridge = _Bridge()
        self._bridge.reported.connect(self._receive, QtCore.Qt.ConnectionType.QueuedConnection)
        self.viewing, self.training, self.errands = (Worker(self._bridge.reported.emit) for _ in range(3))
        self._sequels: dict[int, Callable[[str], None]] = {}

    def submit(self, project: Project, task: str, then: Callable[[str], None] | None = None, **arguments: Any) -> None:
        """`then` gets the job's message if it succeeds. A job that is waiting already is not added again."""
        job = Job(task, project.folder, arguments)
        worker = self.viewing if task in VIEWING else self.training if task == "retrain" else self.errands
        if job not in worker.jobs:
            if then:
                self._sequels[id(job)] = then
            worker.submit(job)
            self.reported.emit(Event(job, "running", "Starting", 0))
            self.started_or_ended.emit()

    def close(self) -> None:
        for worker in (self.viewing, self.training, self.errands):
            worker.close()

    @refusals_shown()
    def _receive(self, event: Event) -> None:
        if event.state == "failed":
            show_error(event.message)
        self.reported.emit(event)
        if event.state != "running":
            self.started_or_ended.emit()
            if (then := self._sequels.pop(id(event.job), None)) and event.state == "done":
                then(event.message)
