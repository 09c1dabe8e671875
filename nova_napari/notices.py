"""Telling the user what went wrong, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from napari.utils.notifications import show_error

from nova_engine.errors import USER_ERRORS


@contextmanager
def refusals_shown() -> Iterator[None]:
    """Turn a refusal into a notification. Also a decorator."""
    try:
        yield
    except USER_ERRORS as error:
        show_error(str(error))
