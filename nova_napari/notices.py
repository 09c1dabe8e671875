"""Telling the user what has happened, or what went wrong, without a traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from napari.utils.notifications import show_error
from psygnal import SignalInstance

from nova_engine.errors import USER_ERRORS

posted = SignalInstance((str, bool))
"""Gives each message for the foot of the panel, and whether it is an error."""
_FOLDERS = re.compile(r"(?<!\S)(?:[A-Za-z]:)?[/\\](?:[^/\\:\n]*[^/\\:\s][/\\])+")


def inform(message: str) -> None:
    """Show a message at the foot of the panel, where it covers no part of the image."""
    posted.emit(message, False)


def refuse(message: str) -> None:
    """Show an error in full in the panel, and in napari's one-line notification without the folders of its paths."""
    posted.emit(message, True)
    show_error(_FOLDERS.sub("", message))


@contextmanager
def refusals_shown() -> Iterator[None]:
    """Show a refusal to the user in place of raising it. This is also a decorator."""
    try:
        yield
    except USER_ERRORS as error:
        refuse(str(error))
