"""The jobs that a worker runs. Each takes plain values, leaves its work in files, and returns a line for the user."""

from collections.abc import Callable

from nova_engine.progress import Progress
from nova_engine.project.project import Project
from nova_engine.workflows import analyse


def _candidates(project: Project, progress: Progress, image: int) -> str:
    progress(0, "Finding SEP candidates")
    return f"SEP has {len(analyse.candidates_of(project, project.images.get(image)))} candidates."


def _detections(project: Project, progress: Progress, image: int) -> str:
    progress(0, "Detecting")
    found = analyse.detections_of(project, project.images.get(image), project.models.current(), progress=progress)
    return f"The model has {len(found.accepted)} detections."


def _retrain(project: Project, progress: Progress) -> str:
    progress(0, "Starting")
    from nova_engine.workflows.retrain import retrain

    labels = sum(project.labels.counts().values())
    retrain(project, progress=progress)
    return f"Retrained on {labels} label{'s' * (labels != 1)}."


def _export(project: Project, progress: Progress, folder: str) -> str:
    progress(0, "Starting")
    from nova_engine.workflows.export import export

    written = export(project, folder, progress=progress)
    return f"Wrote {written[0].name if len(written) == 1 else f'{len(written)} catalogues'} to {folder}."


# The jobs that need torch import it themselves, so that candidates appear while it is still to load.
TASKS: dict[str, Callable[..., str]] = {
    "candidates": _candidates,
    "detections": _detections,
    "retrain": _retrain,
    "export": _export,
}
