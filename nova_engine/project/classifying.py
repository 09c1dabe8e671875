"""A project's classifier, and the features that it learns from and is applied to.

Measuring an image's features takes a model and a scene fit, so they are kept in the cache. After that, a change of
labels needs only a logistic regression and one matrix product. The functions named `stored_` never need torch.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from astropy.table import Table

from nova_engine.classification.classifier import Classifier
from nova_engine.classification.features import FEATURES, source_features
from nova_engine.classification.training import Examples, train_classifier
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats, Integers
from nova_engine.progress import Notify, Progress, silent, warn
from nova_engine.project.analysis import Analysis, Detections, detector_for
from nova_engine.project.cache import Result
from nova_engine.project.curation import curate, labels_of
from nova_engine.project.labels import ImageLabels
from nova_engine.project.project import Project
from nova_engine.sources import Sources

if TYPE_CHECKING:
    from nova_engine.detection.detector import Detector

_UNLABELLED = 600
"""The number of unlabelled sources that stand in for the project's stars and galaxies."""


@dataclass(frozen=True)
class ImageExamples:
    """The sources on one image that have a class, and a sample of those that have none."""

    examples: Examples
    label_ids: Integers


def stored_features(analysis: Analysis, found: Detections) -> Floats | None:
    """Return the features of each row of `found.scored`, or None if they are still to be measured."""
    stored = _features_result(analysis, found).load()
    return stored["features"] if stored else None


def image_features(analysis: Analysis) -> Floats:
    """Return the features of each row of `analysis.detections().scored`."""
    found = analysis.detections()
    if (features := stored_features(analysis, found)) is None:
        listed = found.scored.score >= found.threshold
        class_star = np.full(len(listed), np.nan)
        class_star[listed] = _class_star(analysis, found.accepted, found.scored[~listed])
        features = source_features(analysis.exposure, found.scored, found.accepted, class_star)
        _features_result(analysis, found).store({"features": features})
    return features


def stored_examples(project: Project) -> tuple[Examples, list[int]]:
    """Return the examples whose features are known, and the ids of the images that `measure_examples` must visit."""
    parts, waiting = [], []
    images = project.labels.classified_images()
    for image in images:
        analysis, labels = Analysis(project, project.images.get(image)), project.labels.on(image)
        found = analysis.stored_detections()
        if found is None or (features := stored_features(analysis, found)) is None:
            waiting.append(image)
            continue
        part = _examples_on(analysis, labels, found, features, _UNLABELLED // len(images) + 1)
        parts.append(part)
        if len(part.label_ids) < (labels.class_names != "").sum() and not _marks_result(analysis, labels, found).load():
            waiting.append(image)
    return _joined(parts), waiting


def measure_examples(analysis: Analysis) -> None:
    """Measure and store the features of all the sources on an image that have a class."""
    labels = analysis.project.labels.on(analysis.image.id)
    image_features(analysis)
    found = analysis.detections()
    rows, result = _unmatched(labels, found), _marks_result(analysis, labels, found)
    if len(rows) and not result.load():
        curated = curate(analysis, labels)
        wanted = np.isin(curated.label, rows)
        class_star = _class_star(analysis, curated.listed, curated.unlisted)
        features = source_features(analysis.exposure, curated.listed[wanted], curated.listed, class_star[wanted])
        result.store({"features": features, "which": np.searchsorted(rows, curated.label[wanted])})


def project_examples(project: Project, device: str, progress: Progress, notify: Notify) -> Examples:
    """Return the examples of every class, measuring those that are not yet in the cache."""
    examples, waiting = stored_examples(project)
    for done, image in enumerate(map(project.images.get, waiting)):
        progress(done / len(waiting), f"Measuring the labelled sources of {image.file_name}")
        try:
            measure_examples(Analysis(project, image, device=device))
        except NovaError as error:
            notify(f"{error} The classes are learned without its labels.")
    return stored_examples(project)[0] if waiting else examples


def project_classifier(
    project: Project, device: str = "auto", progress: Progress = silent, notify: Notify = warn
) -> Classifier | None:
    """Learn a project's classes from its labels, or return None if no label has a class."""
    return train_classifier(project_examples(project, device, progress, notify))


def project_detector(project: Project, device: str = "auto", *, notify: Notify = warn) -> "Detector":
    """Make a detector with a project's model and classes, for use on any image.

    Parameters
    ----------
    project : Project
        Gives its model in use and its classes. As in `nova detect --project`, the threshold is the model's own.
    device : str
        "auto", "cpu", "cuda" or "mps".
    notify : callable, optional
        Is told of an image with class labels that cannot be read. The default is a warning.

    Returns
    -------
    Detector
        Its catalogues have the project's classes in the columns CLASS and CLASS_PROB.
    """
    detector = detector_for(project.models.current(), device).at_threshold(None)
    detector.classifier = project_classifier(project, device, notify=notify)
    return detector


def measured_table(
    analysis: Analysis, listed: Sources, unlisted: Sources, classifier: Classifier | None = None
) -> Table:
    """Measure and classify a list of sources on a project's image."""
    detector = copy(analysis.detector)
    detector.classifier = classifier
    return detector.table(analysis.exposure, listed, unlisted, analysis.photometry)


def _class_star(analysis: Analysis, listed: Sources, unlisted: Sources) -> Floats:
    return np.asarray(measured_table(analysis, listed, unlisted)["CLASS_STAR"])


def _features_result(analysis: Analysis, found: Detections) -> Result:
    # The sum stands for the detections themselves, which change when a mask beside the image does.
    return analysis.result("features", FEATURES, found.threshold, float(found.scored.x.sum()), analysis.photometry)


def _marks_result(analysis: Analysis, labels: ImageLabels, found: Detections) -> Result:
    marks = labels.ellipses[_unmatched(labels, found)].columns.tolist()
    return analysis.result("marks", _features_result(analysis, found).path.name, marks)


def _unmatched(labels: ImageLabels, found: Detections) -> Integers:
    """Return the rows of the labels with a class that no detection describes: missed sources, and reshaped ones."""
    described = np.isin(np.arange(len(labels.ids)), labels_of(found.accepted, labels)) & np.isnan(labels.ellipses.a)
    return np.flatnonzero((labels.class_names != "") & ~described)


def _examples_on(
    analysis: Analysis, labels: ImageLabels, found: Detections, features: Floats, unlabelled: int
) -> ImageExamples:
    features, label = features[found.scored.score >= found.threshold], labels_of(found.accepted, labels)
    has_class = np.append(labels.class_names, "")[label] != ""
    others = features[~has_class & np.append(labels.is_source, True)[label]]
    described = has_class & np.isnan(np.append(labels.ellipses.a, 0)[label])
    features, rows = features[described], label[described]
    if len(rows) < (labels.class_names != "").sum() and (marks := _marks_result(analysis, labels, found).load()):
        features = np.concatenate([features, marks["features"]])
        rows = np.append(rows, _unmatched(labels, found)[marks["which"]])
    sample = others[:: len(others) // unlabelled + 1]
    return ImageExamples(Examples(features, labels.class_names[rows], sample), labels.ids[rows])


def _joined(parts: Iterable[ImageExamples]) -> Examples:
    nothing = np.empty((0, len(FEATURES)), np.float32)
    parts = [ImageExamples(Examples(nothing, np.empty(0, str), nothing), np.empty(0, int)), *parts]
    fields = ((each.examples.features, each.examples.names, each.examples.unlabelled, each.label_ids) for each in parts)
    features, names, unlabelled, ids = map(np.concatenate, zip(*fields, strict=True))
    return Examples(features, names, unlabelled)[np.argsort(ids)].thinned()
