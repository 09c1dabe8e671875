"""Error policy: what a user can put right raises `NovaError`, with a message fit to show as it is.

Any other exception is a fault in Nova, and keeps its traceback.
"""

from collections.abc import Iterator
from contextlib import contextmanager


class NovaError(Exception):
    """A refusal. The message names the cause, and the file where there is one."""


# What the panel and the command line show as one plain message: refusals, and failures of the disk.
USER_ERRORS = (NovaError, OSError)
OUT_OF_MEMORY = "There is not enough memory. Nothing is lost: close other programs, or use the CPU in place of a GPU."


def is_out_of_memory(error: Exception) -> bool:
    """Of the host or of a GPU. torch's error is known by its name, so that torch need not be imported."""
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Round the import of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise NovaError(f"{feature} needs {error.name}. In Nova's folder, run: pip install '.[{extra}]'") from error
