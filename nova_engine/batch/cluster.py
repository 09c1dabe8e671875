"""A survey on a Dask cluster, whose workers have Nova and see the same files. It needs the extra `cluster`."""

from collections.abc import Iterator
from dataclasses import replace

from nova_engine.batch.survey import Outcome, Survey, Task, run_task
from nova_engine.errors import NovaError, needs_extra

CONNECT_SECONDS = 10


def run_on_cluster(survey: Survey, tasks: list[Task], scheduler: str) -> Iterator[Outcome]:
    """Dask runs a lost worker's tasks again elsewhere, which is safe because each catalogue is written atomically."""
    with needs_extra("cluster", "--scheduler"):
        from distributed import Client, KilledWorker, as_completed
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NovaError(f"No Dask scheduler answers at {scheduler}.") from error
    survey = replace(survey, model=survey.model and survey.model.absolute())
    with client:
        futures = {
            client.submit(run_task, survey, Task(task.image.absolute(), task.catalog.absolute()), pure=False): task
            for task in tasks
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                yield replace(future.result(), task=futures[future])
            except KilledWorker:
                yield Outcome(futures[future], error=f"{futures[future].image}: every worker that took it has died.")
