"""What Nova's own processes set up, and a library call must not."""

import atexit
import gc


def collect_seldom() -> None:
    """torch and astropy make a million objects that live to the end. Searching them took a third of a short command."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
