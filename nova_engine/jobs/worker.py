"""The parent's side of a worker process."""

import json
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class Job:
    task: str
    """A key of `tasks.TASKS`."""
    project: Path
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Event:
    job: Job
    state: Literal["running", "done", "failed", "cancelled"]
    message: str
    share: float = 1.0


class Worker:
    """Runs jobs in order in a child process, which stays warm between them. `report` is called from other threads.

    Every job ends in exactly one event that is not `running`.
    """

    def __init__(self, report: Callable[[Event], None]) -> None:
        self._report = report
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._jobs: deque[Job] = deque()

    @property
    def jobs(self) -> list[Job]:
        """The running job, and those that wait."""
        with self._lock:
            return list(self._jobs)

    def submit(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                self._send_next()

    def withdraw(self, unwanted: Callable[[Job], bool]) -> None:
        """Drop jobs that have not started."""
        with self._lock:
            dropped = [job for job in list(self._jobs)[1:] if unwanted(job)]
            self._jobs = deque(job for place, job in enumerate(self._jobs) if place == 0 or not unwanted(job))
        for job in dropped:
            self._report(Event(job, "cancelled", "Cancelled."))

    def cancel(self) -> None:
        """End the process and all its jobs. The next job starts a new one."""
        with self._lock:
            process, jobs = self._detach()
        if process:
            process.kill()
            process.wait()
        for job in jobs:
            self._report(Event(job, "cancelled", "Cancelled."))

    def close(self) -> None:
        """Cancel, and report nothing more."""
        self._report = lambda event: None
        self.cancel()

    def _detach(self) -> tuple[subprocess.Popen[str] | None, deque[Job]]:
        detached = self._process, self._jobs
        self._process, self._jobs = None, deque()
        return detached

    def _send_next(self) -> None:
        if self._process is None:
            # Its own module, so that no script of the user's runs again. -P keeps the working folder off its path.
            command = [sys.executable, "-P", "-m", "nova_engine.jobs.child"]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            threading.Thread(target=self._listen, args=(self._process,), daemon=True).start()
        job = self._jobs[0]
        request = {"task": job.task, "project": str(job.project), "arguments": job.arguments}
        with suppress(OSError):  # If the process has just died, its listener says so.
            print(json.dumps(request), file=self._process.stdin, flush=True)

    def _listen(self, process: subprocess.Popen[str]) -> None:
        with suppress(OSError), process:
            for line in process.stdout or ():
                with self._lock:
                    if process is not self._process or not line.endswith("\n"):
                        break
                    event = Event(self._jobs[0], **json.loads(line))
                    if event.state != "running":
                        self._jobs.popleft()
                        if self._jobs:
                            self._send_next()
                self._report(event)
        with self._lock:
            lost = self._detach()[1] if process is self._process else deque()
        for job in lost:
            self._report(Event(job, "failed", f"The worker stopped with code {process.wait()}. Your labels are safe."))
