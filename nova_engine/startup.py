"""What Nova's own processes set up, and a library call must not."""

import atexit
import gc
import sys


def collect_seldom() -> None:
    """Collect garbage seldom. Searching the objects of torch and astropy would take a third of a short command."""
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    # Triton, which torch's optimisers import, prints pages of warnings if its objects are never collected.
    if "triton" not in sys.modules:
        gc.freeze()
