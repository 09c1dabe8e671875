"""File > Save Selected Layers, on one of Nova's marker layers, writes the catalogue of the image on show."""

from pathlib import Path
from typing import Any

from nova_engine.errors import NovaError
from nova_engine.jobs.catalogs import SaveCatalog
from nova_napari.dock import current_panel


def write_catalogue(path: str, _data: Any, _meta: dict[str, Any]) -> list[str]:
    """Start a job that writes the catalogue, so that the window does not wait. The panel says when it is written."""
    controller = current_panel().controller
    if not (analysis := controller.overlays.analysis):
        raise NovaError("There is no catalogue to save. Open an image in the Nova panel first.")
    controller.jobs.submit(SaveCatalog(analysis.project, analysis.image.id, Path(path).absolute()))
    return [path]
