"""The panel's worker processes, whose events arrive on Qt's thread."""

from collections.abc import Callable
from typing import Any

from psygnal import Signal
from qtpy import QtCore

from nova_engine.jobs.job import Event, Finished, Job, Lane, Outcome, Progressed
from nova_engine.jobs.worker import Worker
from nova_engine.project.database import write_refusal
from nova_napari.notices import refusals_shown


class _Bridge(QtCore.QObject):
    reported = QtCore.Signal(object, object)


class Jobs:
    """One worker for each lane, started when it is first needed."""

    reported = Signal(object, object)
    """Gives a job and one of its events."""
    started_or_ended = Signal()

    def __init__(self) -> None:
        self._bridge = _Bridge()
        self._bridge.reported.connect(self._receive, QtCore.Qt.ConnectionType.QueuedConnection)
        self.workers = {lane: Worker(self._bridge.reported.emit) for lane in Lane}
        self._pending: list[tuple[Job[Any], Callable[[Any], object] | None]] = []

    def under_way(self, *lanes: Lane) -> list[Job[Any]]:
        """Return the jobs whose outcome has not been reported yet, in these lanes or else in all."""
        return [job for job, _ in self._pending if job.lane in (lanes or Lane)]

    @property
    def is_storing_labels(self) -> bool:
        """Whether a worker may be holding the project's database for a long time."""
        return bool(self.under_way(Lane.LABELS))

    def submit[Result](self, job: Job[Result], then: Callable[[Result], object] | None = None) -> None:
        """Run a job, unless an equal one is under way. If it succeeds, `then` gets its result on Qt's thread."""
        if job not in self.under_way():
            self._pending.append((job, then))
            self.workers[job.lane].submit(job)
            self.reported.emit(job, Progressed(0, job.title))
            self._announce()

    def withdraw(self, lane: Lane) -> None:
        """Drop a lane's jobs that have not started, so that they can be asked for again at once."""
        dropped = self.workers[lane].withdraw()
        self._pending = [entry for entry in self._pending if not any(entry[0] is job for job in dropped)]

    def close(self) -> None:
        self._pending.clear()
        write_refusal.set("")
        for worker in self.workers.values():
            worker.close()

    def _announce(self) -> None:
        # A change to the project would have to wait for that worker, and the whole window with it.
        write_refusal.set(
            "Many labels are being stored. Try again when that has ended." if self.is_storing_labels else ""
        )
        self.started_or_ended.emit()

    @refusals_shown()
    def _receive(self, job: Job[Any], event: Event) -> None:
        if not (sequels := [then for other, then in self._pending if other is job]):
            return
        if isinstance(event, Outcome):
            self._pending = [entry for entry in self._pending if entry[0] is not job]
        self.reported.emit(job, event)
        if isinstance(event, Outcome):
            self._announce()
        if isinstance(event, Finished) and sequels[0]:
            sequels[0](event.result)
