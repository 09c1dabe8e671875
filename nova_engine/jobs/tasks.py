"""The jobs that a worker runs. Each takes plain values, leaves its work in files, and returns a line for the user.

Those that need torch import it themselves, so that candidates appear while it is still to load.
"""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from nova_engine.catalog.formats import catalog_path, write_catalog
from nova_engine.errors import NovaError
from nova_engine.label_files import transfer
from nova_engine.progress import Progress
from nova_engine.project import export, label_ellipses
from nova_engine.project.analysis import Analysis, detector_for
from nova_engine.project.project import Project
from nova_engine.review import queue as review

QUEUE_LENGTH = 50


def _analysis(project: Project, image: int, model: int | None = None) -> Analysis:
    analysis = Analysis(project, project.images.get(image), None if model is None else project.models.get(model).path)
    analysis.frame  # noqa: B018 - read now, so that a stored result is checked against the frame's mask.
    return analysis


def _candidates(project: Project, progress: Progress, image: int) -> str:
    progress(0, "Finding SEP candidates")
    return f"SEP has {len(_analysis(project, image).candidates())} candidates."


def _detections(project: Project, progress: Progress, image: int, model: int | None = None) -> str:
    progress(0, "Detecting")
    return f"The model has {len(_analysis(project, image, model).detections(progress).accepted)} detections."


def _ellipses(project: Project, progress: Progress, image: int) -> str:
    progress(0, "Turning clicks into ellipses")
    return f"Made {len(label_ellipses.source_ellipses(_analysis(project, image), project.labels.on(image)))} ellipses."


def _measure(project: Project, progress: Progress, image: int, file: str) -> str:
    progress(0, "Measuring")
    project.check_not_an_image(Path(file))
    write_catalog(table := export.image_catalog(_analysis(project, image)), Path(file))
    return f"Measured {len(table)} sources."


def _send(project: Project, progress: Progress, image: int) -> str:
    from nova_engine.catalog.samp import send_catalog

    path = catalog_path(project.results.folder, project.images.get(image).name, (), suffix="vot")
    _measure(project, progress, image, str(path))
    return f"Sent to {send_catalog(path)} of the programs on the SAMP hub."


def _queue(project: Project, progress: Progress) -> str:
    """Its line is JSON."""
    queue = review.build_queue(project, QUEUE_LENGTH, "auto", progress)
    return json.dumps(asdict(queue), default=lambda quadrant: quadrant.value)


def _retrain(project: Project, progress: Progress, thorough: bool = False) -> str:
    progress(0, "Starting")
    from nova_engine.retraining.retrain import retrain

    told: list[str] = []
    retrain(project, progress=progress, thorough=thorough, notify=told.append)
    return " ".join(told)


def _import_model(project: Project, progress: Progress, file: str) -> str:
    progress(0, "Checking the model")
    detector_for(Path(file), "cpu")
    project.models.take_in(Path(file))
    return f"Imported {Path(file).name}."


def _export(project: Project, progress: Progress, folder: str, format: str, model_only: bool, combined: bool) -> str:
    progress(0, "Starting")
    written = export.export(project, folder, progress=progress, format=format, model_only=model_only, combined=combined)
    return f"Wrote {written[0].name if len(written) == 1 else f'{len(written)} catalogues'} to {folder}."


def _completeness(project: Project, progress: Progress, image: int, folder: str) -> str:
    progress(0, "Measuring the PSF")
    from nova_engine.evaluation.completeness import completeness, limits_in_words, write_completeness

    analysis = _analysis(project, image)
    settings = analysis.settings
    detector = analysis.detector.at_threshold(settings.threshold)
    table = completeness(analysis.frame, detector, photometry=settings.photometry, sep=settings.sep, progress=progress)
    write_completeness(table, Path(folder), analysis.image.name)
    return limits_in_words(table)


def _add_images(project: Project, progress: Progress, paths: list[str]) -> str:
    """A file that cannot be read stops no other."""
    added, problems = 0, []
    for done, path in enumerate(paths):
        progress(done / len(paths), f"Adding {Path(path).name}")
        try:
            added += len(project.add_images(path))
        except NovaError as error:
            problems.append(str(error))
    if problems:
        raise NovaError(f"Added {added} images, and could not read {len(problems)}. {' '.join(problems[:3])}")
    return f"Added {added} images."


def _import_labels(project: Project, progress: Progress, file: str, on_show: int) -> str:
    progress(0, "Importing labels")
    told: list[str] = []
    count = transfer.import_labels(project, file, notify=told.append, fallback=f"#{on_show}")
    return " ".join([f"New labels: {count}.", *told])


TASKS: dict[str, Callable[..., str]] = {
    task.__name__.lstrip("_"): task
    for task in (
        _candidates,
        _detections,
        _ellipses,
        _measure,
        _send,
        _queue,
        _retrain,
        _import_model,
        _export,
        _completeness,
        _add_images,
        _import_labels,
    )
}
