"""Tiles side by side on the machine's cores. Compiled code lets go of the interpreter while it computes."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

MOST_THREADS = 4
"""Each holds a tile's worth of memory, and more would only wait for the interpreter."""


def core_count() -> int:
    """Return the number of cores that this process may use, which a batch queue can limit."""
    return os.process_cpu_count() or 1


def thread_count(items: int) -> int:
    return max(1, min(items, core_count(), MOST_THREADS))


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> Iterator[Result]:
    """Do the work on several threads, and yield the results in the order of the items."""
    if (threads := threads or thread_count(len(items))) == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items)
