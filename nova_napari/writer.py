"""File > Save Selected Layers, on one of Nova's marker layers: the catalogue of the image on show."""

from pathlib import Path
from queue import SimpleQueue
from typing import Any

from nova_engine.errors import NovaError
from nova_engine.jobs.worker import Event, Job, Worker
from nova_napari.dock import open_panel


def write_catalogue(path: str, _data: Any, _meta: dict[str, Any]) -> list[str]:
    """napari waits for a writer, so this waits for its worker."""
    analysis = (panel := open_panel()) and panel.controller.overlays.analysis
    if not analysis:
        raise NovaError("There is no catalogue to save. Open an image in the Nova panel first.")
    events: SimpleQueue[Event] = SimpleQueue()
    worker = Worker(events.put)
    worker.submit(
        Job("measure", analysis.project.folder, {"image": analysis.image.id, "file": str(Path(path).absolute())})
    )
    while (event := events.get()).state == "running":
        pass
    worker.close()
    if event.state != "done":
        raise NovaError(event.message)
    return [path]
