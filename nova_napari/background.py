"""Short work that would stall the window, done on a thread. Slow work, and all that needs torch, is a job."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from qtpy import QtCore

from nova_napari.notices import refusals_shown

Result = TypeVar("Result")


class Background(QtCore.QObject):
    """Runs one piece of work at a time. Only the latest request's result is delivered."""

    _finished = QtCore.Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._thread = ThreadPoolExecutor(1)
        self._latest: tuple[Future[Any], Callable[[Any], object]] | None = None
        self._finished.connect(self._deliver, QtCore.Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        return self._latest is not None

    def run(self, work: Callable[[], Result], then: Callable[[Result], object]) -> None:
        """Do `work` on the thread, and pass its result to `then` on Qt's thread."""
        self.cancel()
        self._latest = (future := self._thread.submit(work)), then
        future.add_done_callback(lambda done: self._finished.emit(done))

    def cancel(self) -> None:
        """Drop the request that is waiting or under way."""
        latest, self._latest = self._latest, None
        if latest:
            latest[0].cancel()

    def _deliver(self, future: Future[Any]) -> None:
        if self._latest and self._latest[0] is future:
            then, self._latest = self._latest[1], None
            with refusals_shown():
                then(future.result())
