"""Error policy: what a user can put right raises `NovaError`, with a message fit to show as it is.

Any other exception is a fault in Nova, and keeps its traceback.
"""

import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class NovaError(Exception):
    """Nova cannot do what was asked. The message names the cause, and the file where there is one."""


class UnknownColumnsError(NovaError):
    """Nova cannot tell which columns of a table hold the positions, or in which coordinates.

    Attributes
    ----------
    columns : list of str
        The names of the table's columns, from which the user can choose.
    """

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)


class NoVerdictError(NovaError):
    """A table of labels needs one verdict for all its rows, since no column clearly gives them."""


# What the panel and the command line show as one plain message: refusals, and failures of the disk.
USER_ERRORS = (NovaError, OSError)
OUT_OF_MEMORY = "There is not enough memory. Nothing is lost: close other programs, or use the CPU in place of a GPU."
# The words of torch's CUDA, MPS and CPU allocators (on Unix and on Windows), of cuBLAS and cuDNN, and of C++.
_ALLOCATION_FAILED = re.compile(r"out of memory|can't allocate memory|not enough memory|ALLOC(ATION)?_FAILED|bad_alloc")


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an error means that the host or a GPU has run out of memory, without importing torch."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and bool(_ALLOCATION_FAILED.search(str(error)))


@contextmanager
def noting_failure(problems: list[str], name: object) -> Iterator[None]:
    """Append a message to `problems` if the work on the file `name` fails, so that the rest of a batch goes on."""
    try:
        yield
    except USER_ERRORS as error:
        problems.append(str(error))
    except Exception as error:
        cause = OUT_OF_MEMORY if is_out_of_memory(error) else f"this is a fault in Nova.\n{traceback.format_exc()}"
        problems.append(f"{name}: {cause}")


def printable(text: str) -> str:
    """Write the bytes of a file name that are not UTF-8 as escapes, so that the name can be shown and stored."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def counted(count: int, noun: str) -> str:
    """Write a count with its noun for a message, as in "1 label" and "2,000 labels"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn the failed import of an optional dependency into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise NovaError(f"{feature} needs {error.name}. In Nova's folder, run: pip install '.[{extra}]'") from error
