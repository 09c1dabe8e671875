"""Reading images in the order in which they were asked for, without stalling the window."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from psygnal import Signal

from nova_engine.errors import USER_ERRORS, printable
from nova_engine.io.files import Hdu, read_frame
from nova_engine.io.frame import Frame
from nova_napari.background import Background
from nova_napari.notices import refusals_shown, refuse


@dataclass(frozen=True)
class Request:
    """An image to read, and what to do with it."""

    name: str
    read: Callable[[], Frame]
    then: Callable[[Frame], object]
    otherwise: Callable[[], object] = lambda: None
    """It is called if the image cannot be read. The user is told why."""
    only_to_show: bool = False
    """Such a request is dropped when another follows it, since the user has moved on."""

    @classmethod
    def for_file(cls, file: Path, then: Callable[[Frame], object], hdu: Hdu = None, plane: int | None = None) -> Self:
        return cls(printable(file.name), partial(read_frame, file, hdu, plane), then)


class Loader:
    """Reads one image at a time on a thread, and hands each over on Qt's thread."""

    changed = Signal()

    def __init__(self) -> None:
        self.under_way: Request | None = None
        self._waiting: deque[Request] = deque()
        self._background = Background()

    def load(self, request: Request) -> None:
        if self.under_way and self.under_way.only_to_show:
            self._background.cancel()
            self.under_way = None
        self._waiting = deque([*(each for each in self._waiting if not each.only_to_show), request])
        self._advance()

    def cancel(self) -> None:
        """Drop every request."""
        self._background.cancel()
        self._waiting.clear()
        self.under_way = None
        self.changed.emit()

    def _advance(self) -> None:
        if self._waiting and not self.under_way:
            self.under_way = request = self._waiting.popleft()
            self._background.run(partial(_attempt, request), partial(self._take, request))
        self.changed.emit()

    def _take(self, request: Request, outcome: Frame | Exception) -> None:
        self.under_way = None
        try:
            _conclude(request, outcome)
        finally:
            self._advance()


def _attempt(request: Request) -> Frame | Exception:
    """Read the frame, with the cached properties that take a pass over its pixels. Return any error."""
    try:
        frame = request.read()
        _ = frame.checksum, frame.good_pixels
    except Exception as error:
        return error
    return frame


@refusals_shown()
def _conclude(request: Request, outcome: Frame | Exception) -> None:
    if isinstance(outcome, Frame):
        request.then(outcome)
    elif isinstance(outcome, USER_ERRORS):
        request.otherwise()
        refuse(str(outcome))
    else:
        raise outcome
