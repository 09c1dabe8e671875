"""How slow work reports to whoever started it."""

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
