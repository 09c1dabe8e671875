"""The clicks that are made while a worker stores many labels. They show at once, and are stored after those."""

from collections.abc import Callable

from qtpy.QtCore import QTimer

from nova_engine.project.database import write_refusal
from nova_engine.project.labels import Label
from nova_napari.background import Background
from nova_napari.jobs import Jobs
from nova_napari.notices import refusals_shown
from nova_napari.overlays import Overlays

_TURN_MS = 10
"""The clicks are stored one at a time, this far apart, since each waits for the disk."""


class HeldClicks:
    """Keeps each click with the function that stores it."""

    def __init__(self, jobs: Jobs, overlays: Overlays) -> None:
        self._jobs, self._overlays = jobs, overlays
        self._clicks: list[tuple[Label, Callable[[], object]]] = []
        self._next = QTimer()
        self._next.setSingleShot(True)
        self._next.timeout.connect(self._store_next)
        jobs.started_or_ended.connect(self._store_soon)

    def __len__(self) -> int:
        return len(self._clicks)

    def hold(self, shown_as: Label, store: Callable[[], object]) -> None:
        self._clicks.append((shown_as, store))
        self._overlays.show_held([label for label, _ in self._clicks])

    def store(self, count: int | None = None) -> None:
        """Store the first few clicks, or all, even if that means waiting for the worker."""
        if not (clicks := self._clicks[:count]):
            return
        self._clicks, refusal = self._clicks[len(clicks) :], write_refusal.set("")
        for _, store in clicks:
            with refusals_shown():
                store()
        write_refusal.reset(refusal)
        if not self._clicks:
            self._overlays.show_held([])
            self._overlays.load_labels()

    def _store_soon(self) -> None:
        if self._clicks and not self._jobs.is_storing_labels:
            self._next.start(_TURN_MS)

    def _store_next(self) -> None:
        # A thread that is reading the worker's labels would hold up the commit.
        if not (self._jobs.is_storing_labels or Background.any_is_busy()):
            self.store(1)
        self._store_soon()
