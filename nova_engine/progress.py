"""How slow work reports to whoever started it."""

import time
import warnings
from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the share that is done, from 0 to 1, and what is happening."""

Notify = Callable[[str], None]
"""Called with something that the user should know, and that does not stop the work."""

_ESTIMATE_AFTER = 0.03
"""Before this share of the work is done, start-up costs would make an estimate of the time left far too long."""


class NovaWarning(UserWarning):
    """A notice from a Python call that was given no `notify` function."""


def silent(*report: object) -> None:
    """Discard a report."""


def warn(notice: str) -> None:
    """Issue a notice as a `NovaWarning`. This is the default `notify` of the public calls."""
    warnings.warn(notice, NovaWarning, stacklevel=2)


def stage(progress: Progress, start: float, end: float) -> Progress:
    """Return a progress function for the part of the work that spans `start` to `end` of the whole."""
    return lambda share, message: progress(start + share * (end - start), message)


def timed(progress: Progress) -> Progress:
    """Return a progress function whose messages end with the time that is left, at the pace so far."""
    start = time.monotonic()

    def report(share: float, message: str) -> None:
        left = (time.monotonic() - start) * (1 - share) / max(share, 1e-9)
        progress(share, f"{message}, {left:.0f} s left" if share > _ESTIMATE_AFTER else message)

    return report
