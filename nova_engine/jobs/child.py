"""The worker's own program. It reads pickled jobs from its parent's pipe, and writes pickled events back."""

import os
import pickle
import threading
import time
import traceback
from collections.abc import Callable
from queue import SimpleQueue
from typing import BinaryIO

from nova_engine.errors import OUT_OF_MEMORY, USER_ERRORS, is_out_of_memory
from nova_engine.jobs.job import Event, Failed, Finished, Noticed, Progressed
from nova_engine.progress import Progress
from nova_engine.startup import collect_seldom

REPORT_SECONDS = 0.5
"""The shortest time between two reports of one step. Each repaints the window, on cores that the job needs."""


def _listen(requests: BinaryIO, jobs: SimpleQueue[bytes]) -> None:
    try:
        while True:
            jobs.put(pickle.load(requests))
    finally:
        # The pipe closes when the parent ends, however it ends. Every write is atomic, so stopping at once is safe.
        os._exit(0)


def _throttled(send: Callable[[Event], None]) -> Progress:
    last_step, last_time = "", 0.0

    def progress(share: float, message: str) -> None:
        nonlocal last_step, last_time
        if (step := message.partition(" ")[0]) != last_step or time.monotonic() > last_time + REPORT_SECONDS:
            last_step, last_time = step, time.monotonic()
            send(Progressed(float(share), message))

    return progress


def _failure(error: Exception) -> Failed:
    if isinstance(error, USER_ERRORS):
        return Failed(str(error))
    if is_out_of_memory(error):
        return Failed(OUT_OF_MEMORY)
    traceback.print_exc()
    return Failed(f"The job failed with {type(error).__name__}: {error}")


def outcome_of(request: bytes, send: Callable[[Event], None]) -> Finished | Failed:
    """Run a pickled job, sending its progress and its notices as it goes."""
    try:
        return Finished(pickle.loads(request).run(_throttled(send), lambda message: send(Noticed(message))))
    except Exception as error:
        return _failure(error)


def main() -> None:
    # The pipes move off the standard streams, where a library's printing or probing would disturb them.
    requests, events = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    # Jobs arrive as bytes, so that the listening thread never waits for a job's imports.
    jobs: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, jobs), daemon=True).start()
    collect_seldom()

    def send(event: Event) -> None:
        events.write(pickle.dumps(event))
        events.flush()

    while True:
        outcome = outcome_of(jobs.get(), send)
        try:
            send(outcome)
        except Exception as error:  # The result cannot be pickled.
            send(_failure(error))


if __name__ == "__main__":
    main()
