"""A project's catalogues: the model's detections, with the user's labels applied or merely noted."""

from copy import copy
from pathlib import Path

import numpy as np
from astropy.table import Column, Table

from nova_engine.catalog.columns import column
from nova_engine.catalog.formats import catalog_path, check_not_anothers, write_catalog, write_ldac
from nova_engine.catalog.table import header_text, stacked
from nova_engine.classification.classifier import Classifier
from nova_engine.errors import NovaError, noting_failure
from nova_engine.progress import Notify, Progress, silent, warn
from nova_engine.project.analysis import Analysis
from nova_engine.project.classifying import project_classifier
from nova_engine.project.curation import curate
from nova_engine.project.project import Project


def export(
    project: Project,
    folder: str | Path,
    device: str = "auto",
    format: str = "fits",
    model_only: bool = False,
    combined: bool = False,
    *,
    progress: Progress = silent,
    notify: Notify = warn,
) -> list[Path]:
    """Write a measured catalogue for each of a project's images. An image that cannot be read stops no other.

    Parameters
    ----------
    project : Project
        The project.
    folder : str or Path
        Where the files NAME.cat.FORMAT are written.
    device : str
        "auto", "cpu", "cuda" or "mps".
    format : {"fits", "ecsv", "csv", "vot", "reg", "ldac"}
        The files' format.
    model_only : bool
        List the model's detections as they are, and only note the user's verdicts.
    combined : bool
        Write one file for the whole project, with a column IMAGE_NAME.
    progress : callable, optional
        Called with the share done, from 0 to 1, and a message.
    notify : callable, optional
        Called with whatever the user should know about an image. The default is a warning.

    Returns
    -------
    list of Path
        The files written.
    """
    if combined and format in ("reg", "ldac"):
        raise NovaError(f"A .{format} file belongs to one image, so the project cannot be combined in one.")
    images, folder = project.images.all(), Path(folder)
    inputs = {place.resolve() for image in images for place in image.places}
    whole = catalog_path(folder, project.folder.name, inputs, suffix=format)
    classifier = project_classifier(project, device, lambda _share, message: progress(0, message), notify)
    parts, written, problems = dict[str, Table](), list[Path](), list[str]()
    for done, image in enumerate(images):
        progress(done / len(images), f"Exporting {image.file_name}")
        with noting_failure(problems, image.file_name):
            analysis = Analysis(project, image, device=device)
            frame = analysis.frame
            if combined:
                parts[header_text(image.name)] = _catalog(analysis, model_only, classifier, notify)
                continue
            check_not_anothers(path := catalog_path(folder, image.name, inputs, suffix=format), frame)
            table = _catalog(analysis, model_only, classifier, notify)
            if format == "ldac":
                write_ldac([(table, frame)], path)
            else:
                write_catalog(table, path)
            written.append(path)
    if problems:  # A combined catalogue with images missing would pass for the whole.
        raise NovaError(f"Wrote {len(written)} of {1 if combined else len(images)} catalogues. {' '.join(problems)}")
    if parts:
        write_catalog(stacked(list(parts.values()), "IMAGE_NAME", list(parts)), whole)
        written.append(whole)
    return written


def image_catalog(analysis: Analysis, model_only: bool = False) -> Table:
    """Return the catalogue that `export` writes for one image."""
    return _catalog(analysis, model_only, project_classifier(analysis.project, analysis.device, notify=silent), silent)


def _catalog(analysis: Analysis, model_only: bool, classifier: Classifier | None, notify: Notify) -> Table:
    labels = analysis.project.labels.on(analysis.image.id)
    curated = curate(analysis, labels, model_only)
    detector = copy(analysis.detector)
    detector.classifier = classifier
    table = detector.table(analysis.exposure, curated.listed, curated.unlisted, analysis.photometry, notify=notify)
    given = np.append(labels.class_names, "")[curated.label]
    if not model_only and (given != "").any():
        table["CLASS"] = column("CLASS", np.where(given != "", given, table["CLASS"]))
        table["CLASS_PROB"][given != ""] = 1
    table.add_column(column("ORIGIN", np.where(np.arange(len(table)) < curated.detected, "model", "click")))
    table.add_column(column("VERDICT", np.append(labels.verdicts, "unreviewed")[curated.label]))
    if analysis.project.labels.has_automatic():
        automatic = np.append(labels.automatic, False)[curated.label]
        table.add_column(Column(automatic, "AUTOMATIC", description="Whether VERDICT was made from other frames"))
    threshold = analysis.detections().threshold
    table.meta |= {"MINSCORE": threshold, "LABELSUM": labels.checksum, "CURATED": not model_only}
    return table
