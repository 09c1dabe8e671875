"""Making a survey's catalogues on a Dask cluster."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from nova_engine.batch.survey import Outcome, Survey, Task, run_task
from nova_engine.cluster import on_cluster
from nova_engine.errors import NovaError


def run_on_cluster(survey: Survey, tasks: list[Task], scheduler: str) -> Iterator[Outcome]:
    """Yield the outcome of each task as it finishes. A repeated task is safe, as catalogues are written atomically."""
    work = partial(run_task, replace(survey, model=survey.model and survey.model.absolute()))
    given = {Task(task.image.absolute(), task.catalog.absolute()): task for task in tasks}
    for absolute, outcome in on_cluster(work, given, scheduler):
        task = given[absolute]
        if isinstance(outcome, NovaError):
            yield Outcome(task, error=f"{task.image}: {outcome}")
        else:
            yield replace(outcome, task=task)
