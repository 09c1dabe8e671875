"""How slow work reports to whoever started it."""

import time
from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the share that is done, from 0 to 1, and what is happening."""

Notify = Callable[[str], None]
"""Called with something that the user should know, and that does not stop the work."""


def silent(*report: object) -> None:
    """Report to nobody."""


def stage(progress: Progress, start: float, end: float) -> Progress:
    """Progress for a part of the work that spans `start` to `end` of the whole."""
    return lambda share, message: progress(start + share * (end - start), message)


def timed(progress: Progress) -> Progress:
    """Progress whose messages end with the time that is left, at the pace so far."""
    start = time.monotonic()

    def report(share: float, message: str) -> None:
        left = (time.monotonic() - start) * (1 - share) / max(share, 1e-9)
        progress(share, f"{message}, {left:.0f} s left" if share > 0.03 else message)

    return report
