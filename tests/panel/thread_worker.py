"""A worker that runs jobs on a thread of the tests' own process, which has loaded torch and the model already."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from nova_engine.jobs.child import outcome_of


class ThreadWorker:
    """Jobs and events are pickled as for a process. A job that has started cannot be cancelled."""

    def __init__(self, report):
        self._report, self._thread, self._futures = report, ThreadPoolExecutor(1), {}

    def submit(self, job):
        send = partial(self._send, job)
        self._futures[self._thread.submit(lambda: send(outcome_of(pickle.dumps(job), send)))] = job

    def withdraw(self):
        futures, self._futures = self._futures, {}
        return [job for future, job in futures.items() if future.cancel()]

    def close(self):
        self._report = lambda job, event: None
        self._thread.shutdown(cancel_futures=True)

    def _send(self, job, event):
        self._report(job, pickle.loads(pickle.dumps(event)))
