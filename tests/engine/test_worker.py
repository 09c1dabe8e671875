import subprocess
import sys
from queue import Queue

import psutil
import pytest

import nova_engine as nova
from nova_engine.jobs.images import Detect, FindCandidates
from nova_engine.jobs.job import Cancelled, Failed, Finished, Outcome
from nova_engine.jobs.training import Retrain
from nova_engine.jobs.worker import Worker
from nova_engine.project.analysis import Analysis


class Watched:
    def __init__(self):
        self.events = Queue()
        self.worker = Worker(lambda job, event: self.events.put(event))

    def until(self, wanted):
        while not wanted(event := self.events.get(timeout=300)):
            assert not isinstance(event, Outcome), event
        return event

    def outcome(self):
        return self.until(lambda event: isinstance(event, Outcome))


@pytest.fixture
def watched():
    watched = Watched()
    yield watched
    watched.worker.cancel()


def test_a_refusal_is_reported_and_the_next_job_runs(watched, project):
    watched.worker.submit(Retrain(project))
    watched.worker.submit(FindCandidates(project, 1))
    refused, done = watched.outcome(), watched.outcome()
    assert (type(refused), type(done)) == (Failed, Finished)
    assert refused.message.startswith("There are no labels")
    assert len(Analysis(project, project.images.get(1)).stored_candidates()) == 6


def test_cancel_keeps_the_model(watched, project):
    nova.mark(project, "stars", 31, 27)
    watched.worker.submit(Retrain(project))
    watched.until(lambda event: event.message.startswith("Step"))
    watched.worker.cancel()
    assert watched.outcome() == Cancelled()
    assert len(project.models.history()) == 1


def test_a_crash_is_reported_and_a_new_process_takes_over(watched, project):
    before = psutil.Process().children()
    watched.worker.submit(Detect(project, 1))
    [child] = set(psutil.Process().children()) - set(before)
    child.kill()
    assert "worker stopped" in watched.outcome().message
    watched.worker.submit(FindCandidates(project, 1))
    assert watched.outcome() == Finished(None)


def test_no_worker_outlives_a_killed_parent(project):
    nova.mark(project, "stars", 31, 27)
    script = (
        "import sys; from nova_engine import Project; from nova_engine.jobs import training, worker;"
        "job = training.Retrain(Project.open(sys.argv[1]));"
        "worker.Worker(lambda job, event: print(event, flush=True)).submit(job); input()"
    )
    command = [sys.executable, "-c", script, project.folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        [child] = psutil.Process(parent.pid).children()
        parent.kill()
    gone, alive = psutil.wait_procs([child], timeout=10)
    assert gone or alive[0].status() == psutil.STATUS_ZOMBIE
    assert len(project.models.history()) == 1


def test_the_processes_that_share_a_job_end_when_it_is_killed():
    program = """
import time
from nova_engine.parallel import in_processes
for _ in in_processes(time.sleep, [0, 0, 60, 60], 2):
    print(flush=True)
"""
    with psutil.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        job.stdout.readline(), job.stdout.readline()
        helpers = job.children()
        job.kill()
    assert len(helpers) >= 2
    _, left = psutil.wait_procs(helpers, timeout=10)
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []
