import subprocess
import sys
from queue import Queue

import psutil
import pytest

import nova_engine as nova
from nova_engine.jobs.worker import Job, Worker
from nova_engine.project.analysis import Analysis


class Watched:
    def __init__(self):
        self.events = Queue()
        self.worker = Worker(self.events.put)

    def until(self, wanted):
        while not wanted(event := self.events.get(timeout=120)):
            assert event.state == "running", event
        return event

    def outcome(self):
        return self.until(lambda event: event.state != "running")


@pytest.fixture
def watched():
    watched = Watched()
    yield watched
    watched.worker.cancel()


def test_a_refusal_is_reported_and_the_next_job_runs(watched, project):
    watched.worker.submit(Job("retrain", project.folder))
    watched.worker.submit(Job("candidates", project.folder, {"image": 1}))
    refused, done = watched.outcome(), watched.outcome()
    assert (refused.state, done.state) == ("failed", "done")
    assert refused.message.startswith("There are no labels")
    assert len(Analysis(project, project.images.get(1)).stored_candidates()) == 6


def test_cancel_keeps_the_model(watched, project):
    nova.mark(project, "stars", 31, 27)
    watched.worker.submit(Job("retrain", project.folder))
    watched.until(lambda event: event.message.startswith("Training"))
    watched.worker.cancel()
    assert watched.outcome().state == "cancelled"
    assert len(project.models.history()) == 1


def test_a_crash_is_reported_and_a_new_process_takes_over(watched, project):
    before = psutil.Process().children()
    watched.worker.submit(Job("detections", project.folder, {"image": 1}))
    [child] = set(psutil.Process().children()) - set(before)
    child.kill()
    assert "worker stopped" in watched.outcome().message
    watched.worker.submit(Job("candidates", project.folder, {"image": 1}))
    assert watched.outcome().state == "done"


def test_no_worker_outlives_a_killed_parent(project):
    nova.mark(project, "stars", 31, 27)
    script = (
        "import sys; from nova_engine.jobs.worker import *;"
        "Worker(lambda event: print(event.state, flush=True)).submit(Job('retrain', sys.argv[1])); input()"
    )
    command = [sys.executable, "-c", script, project.folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        [child] = psutil.Process(parent.pid).children()
        parent.kill()
    gone, alive = psutil.wait_procs([child], timeout=10)
    assert gone or alive[0].status() == psutil.STATUS_ZOMBIE
    assert len(project.models.history()) == 1
