"""Running one function on many items on a Dask cluster, whose workers have Nova and see the same files."""

from collections.abc import Callable, Iterable, Iterator

from nova_engine.errors import NovaError, needs_extra

CONNECT_SECONDS = 10
"""A scheduler that is running answers well within this time."""


def on_cluster[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], scheduler: str
) -> Iterator[tuple[Item, Result | NovaError]]:
    """Yield each item with the result of `work(item)`, in the order in which they finish.

    Dask runs a lost worker's items again elsewhere, so `work` must be safe to repeat. An item that kills every worker
    that takes it has a `NovaError` as its result. Paths must be absolute, since the workers run in other folders.
    """
    with needs_extra("cluster", "--scheduler"):
        from dask.delayed import delayed
        from distributed import Client, KilledWorker, as_completed
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NovaError(f"No Dask scheduler answers at {scheduler}.") from error
    with client:
        # As a task of its own, `work` is sent once. Unlike scattered data, it survives the loss of a worker.
        shared = client.compute(delayed([work], traverse=False))
        futures = {client.submit(_apply, shared, item, pure=False): item for item in items}
        for future in as_completed(futures, loop=client.loop):
            try:
                result = future.result()
            except KilledWorker:
                result = NovaError("every worker that took it has died.")
            yield futures.pop(future), result


def _apply[Item, Result](work: list[Callable[[Item], Result]], item: Item) -> Result:
    return work[0](item)
