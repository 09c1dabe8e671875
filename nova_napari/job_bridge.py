"""A worker whose events arrive on Qt's thread."""

from collections.abc import Callable

from qtpy.QtCore import QObject, Qt, Signal

from nova_engine.jobs.worker import Event, Worker


class JobBridge(QObject):
    _reported = Signal(object)

    def __init__(self, receive: Callable[[Event], None]) -> None:
        super().__init__()
        self._reported.connect(receive, Qt.ConnectionType.QueuedConnection)
        self.worker = Worker(self._reported.emit)
