"""The parent's side of a worker process."""

import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, cast

from nova_engine.jobs.job import Cancelled, Event, Failed, Job, Outcome


class Worker:
    """Runs jobs in order in a child process, which stays alive between them.

    `report` is called with each job and its events, from other threads.
    """

    def __init__(self, report: Callable[[Job[Any], Event], None]) -> None:
        self._report = report
        self._lock, self._sender = threading.Lock(), ThreadPoolExecutor(1)
        self._process: subprocess.Popen[bytes] | None = None
        self._jobs: deque[Job[Any]] = deque()

    @property
    def jobs(self) -> list[Job[Any]]:
        """The running job, and then those that wait."""
        with self._lock:
            return list(self._jobs)

    def submit(self, job: Job[Any]) -> None:
        with self._lock:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                self._send_next()

    def withdraw(self) -> list[Job[Any]]:
        """Take back the jobs that have not started, and return them. No event is reported for them."""
        with self._lock:
            return [self._jobs.pop() for _ in range(len(self._jobs) - 1)]

    def cancel(self) -> None:
        """End the process and all its jobs. The next job starts a new process."""
        with self._lock:
            process, jobs = self._detach()
        if process:
            process.kill()
            process.wait()
        for job in jobs:
            self._report(job, Cancelled())

    def close(self) -> None:
        """Cancel all jobs, and report nothing more."""
        self._report = lambda job, event: None
        self.cancel()

    def _detach(self) -> tuple[subprocess.Popen[bytes] | None, deque[Job[Any]]]:
        detached = self._process, self._jobs
        self._process, self._jobs = None, deque()
        return detached

    def _send_next(self) -> None:
        if self._process is None:
            # Its own module, so that no script of the user's runs again. -P keeps the working folder off its path.
            command = [sys.executable, "-P", "-m", "nova_engine.jobs.child"]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            threading.Thread(target=self._listen, args=(self._process,), daemon=True).start()
        # A large job fills the pipe, and a new process takes a second to start reading it.
        self._sender.submit(_send, cast(IO[bytes], self._process.stdin), pickle.dumps(self._jobs[0]))

    def _listen(self, process: subprocess.Popen[bytes]) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError), process:
            while True:
                event = pickle.load(cast(IO[bytes], process.stdout))
                with self._lock:
                    if process is not self._process:
                        break
                    job = self._jobs[0]
                    if isinstance(event, Outcome):
                        self._jobs.popleft()
                        if self._jobs:
                            self._send_next()
                self._report(job, event)
        with self._lock:
            lost = self._detach()[1] if process is self._process else deque()
        for job in lost:
            self._report(job, Failed(f"The worker stopped with code {process.wait()}. Your labels are safe."))


def _send(requests: IO[bytes], job: bytes) -> None:
    with suppress(OSError, ValueError):  # If the process has just died, its listener says so.
        pickle.dump(job, requests)
        requests.flush()
