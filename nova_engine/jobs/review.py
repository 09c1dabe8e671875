"""The job that makes the review queue."""

from dataclasses import dataclass

from nova_engine.jobs.job import Job
from nova_engine.progress import Notify, Progress
from nova_engine.review.queue import Queue, build_queue

QUEUE_LENGTH = 50


@dataclass(frozen=True)
class BuildQueue(Job[Queue]):
    title = "Looking for likely mistakes"

    def run(self, progress: Progress, notify: Notify) -> Queue:
        return build_queue(self.project, QUEUE_LENGTH, "auto", progress)
