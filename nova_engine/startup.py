"""What Nova's own processes set up, and a library call must not."""

import atexit
import gc


def collect_seldom() -> None:
    """Collect garbage seldom. Searching the objects of torch and astropy would take a third of a short command."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
