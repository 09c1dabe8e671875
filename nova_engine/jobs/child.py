"""The worker's own program. It reads one JSON job a line, and writes one JSON event a line."""

import json
import os
import threading
import time
import traceback
from queue import SimpleQueue
from typing import TextIO

from nova_engine.errors import OUT_OF_MEMORY, USER_ERRORS, is_out_of_memory
from nova_engine.startup import collect_seldom

REPORT_SECONDS = 0.5


def _listen(requests: TextIO, jobs: SimpleQueue[str]) -> None:
    for line in requests:
        jobs.put(line)
    # The pipe closes when the parent ends, however it ends. Every write is atomic, so stopping at once is safe.
    os._exit(0)


def main() -> None:
    # The pipes move off the standard streams, where a library's printing or probing would disturb them.
    requests, events = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    jobs: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, jobs), daemon=True).start()
    collect_seldom()
    from nova_engine.jobs.tasks import TASKS
    from nova_engine.project.project import Project

    last_step, last_time = "", 0.0

    def progress(share: float, message: str) -> None:
        """Each report repaints the window, on cores that the job needs."""
        nonlocal last_step, last_time
        if (step := message.partition(",")[0]) != last_step or time.monotonic() > last_time + REPORT_SECONDS:
            last_step, last_time = step, time.monotonic()
            send("running", message, share)

    def send(state: str, message: str, share: float = 1.0) -> None:
        print(json.dumps({"state": state, "message": message, "share": share}), file=events, flush=True)

    while True:
        job = json.loads(jobs.get())
        try:
            task, project = TASKS[job["task"]], Project.open(job["project"])
            send("done", task(project, progress, **job["arguments"]))
        except USER_ERRORS as error:
            send("failed", str(error))
        except Exception as error:
            if is_out_of_memory(error):
                send("failed", OUT_OF_MEMORY)
                continue
            traceback.print_exc()
            send("failed", f"The job failed with {type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
