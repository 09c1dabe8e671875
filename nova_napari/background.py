"""Short work that would stall the window, done on a thread. Slow work, and all that needs torch, is a job."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar
from weakref import WeakSet

from qtpy import QtCore

from nova_napari.notices import refusals_shown


class Background(QtCore.QObject):
    """Runs one piece of work at a time. Only the latest request's result is delivered."""

    _finished = QtCore.Signal(object)
    _instances: ClassVar[WeakSet[Background]] = WeakSet()

    def __init__(self) -> None:
        super().__init__()
        self._thread = ThreadPoolExecutor(1)
        self._latest: tuple[Future[Any], Callable[[Any], object]] | None = None
        self._finished.connect(self._deliver, QtCore.Qt.ConnectionType.QueuedConnection)
        self._instances.add(self)

    @classmethod
    def any_is_busy(cls) -> bool:
        """Tell whether any result is still to be delivered."""
        return any(each.is_busy for each in cls._instances)

    @property
    def is_busy(self) -> bool:
        return self._latest is not None

    def run[Result](
        self, work: Callable[[], Result], then: Callable[[Result], object], at_once: bool = False, pause: float = 0
    ) -> None:
        """Do `work` on the thread after `pause` seconds, and pass its result to `then` on Qt's thread.

        Work that is known to be quick can be done `at_once`, in place of any that is under way.
        """
        self.cancel()
        if at_once:
            then(work())
            return
        self._thread.submit(time.sleep, pause)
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
