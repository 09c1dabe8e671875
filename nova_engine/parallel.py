"""Work side by side on the machine's cores: threads for the tiles of one image, and processes for many small images.

Compiled code lets go of the interpreter, but on a small image much of the time is the interpreter's own.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from nova_engine.startup import collect_seldom

MOST_THREADS = 4
"""Each holds a tile's worth of memory, and more would only wait for the interpreter."""
IMAGES_TO_A_PROCESS, MOST_PROCESSES = 8, 8
"""A process takes as long to start as about this many small images take, and each holds some hundred megabytes."""
SMALL_IMAGE_BYTES = 20_000_000
"""A larger image has enough tiles to keep the cores busy by itself."""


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


def process_count(images: int) -> int:
    """Return how many processes are worth starting for this many small images."""
    if (wanted := min(images // IMAGES_TO_A_PROCESS, MOST_PROCESSES)) <= 1:
        return 1
    from joblib import cpu_count  # It knows a container's quota too.

    return min(wanted, cpu_count())


def in_processes[Item, Result](work: Callable[[Item], Result], items: Iterable[Item], count: int) -> Iterator[Result]:
    """Do the work in this many processes, and yield the results in the order of the items. With one, it is this one."""
    if count == 1:
        return map(work, items)
    from joblib import Parallel, delayed

    pool = Parallel(count, return_as="generator", max_nbytes=None, initializer=_start_process, initargs=(os.getpid(),))
    return iter(pool(delayed(work)(item) for item in items))


def _start_process(parent: int) -> None:
    """Make this process end with its parent, which the panel's Cancel kills with no chance to tidy up."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
    collect_seldom()
