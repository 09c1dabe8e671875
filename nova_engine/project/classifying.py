"""A project's classifier, and the features that it learns from and is applied to.

Measuring an image's features takes a model and a scene fit, so they are kept in the cache. After that, a change of
labels needs only a logistic regression and one matrix product. The functions named `stored_` never need torch.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nova_engine.classification.classifier import Classifier
from nova_engine.classification.features import FEATURES, source_features
from nova_engine.classification.training import Examples, train_classifier
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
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
_Arrays = dict[str, NDArray[Any]]


class _ImageExamples(NamedTuple):
    """The fields of `Examples` for one image, with the ids of the labels, which give their order in time."""

    features: Floats
    names: NDArray[np.str_]
    unlabelled: Floats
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


def stored_examples(project: Project) -> tuple[Examples, bool]:
    """Return the examples whose features are in the cache, and whether that is all of them."""
    parts, complete = [], True
    for analysis, labels, unlabelled in _classified_images(project, "auto"):
        found = analysis.stored_detections()
        if found is None or (features := stored_features(analysis, found)) is None:
            complete = False
            continue
        rows = _unmatched(labels, found)
        marks = _marks_result(analysis, found, labels.ellipses[rows]).load() if len(rows) else None
        complete &= bool(marks) or not len(rows)
        parts.append(_examples_on(labels, found, features, rows, marks, unlabelled))
    return _joined(parts), complete


def project_examples(project: Project, device: str, progress: Progress, notify: Notify) -> Examples:
    """Return the examples of every class, measuring those that are not yet in the cache."""
    parts, count = [], len(project.labels.classified_images())
    for done, (analysis, labels, unlabelled) in enumerate(_classified_images(project, device)):
        progress(done / count, f"Learning the classes from {analysis.image.file_name}")
        try:
            found, features = analysis.detections(), image_features(analysis)
            rows = _unmatched(labels, found)
            marks = _marks_features(analysis, labels, rows) if len(rows) else None
            parts.append(_examples_on(labels, found, features, rows, marks, unlabelled))
        except NovaError as error:
            notify(f"{error} The classes are learned without its labels.")
    return _joined(parts)


def project_classifier(
    project: Project, device: str = "auto", progress: Progress = silent, notify: Notify = warn
) -> Classifier | None:
    """Learn a project's classes from its labels, or return None if no label has a class."""
    return train_classifier(project_examples(project, device, progress, notify))


# The quotes let `inspect.signature` work, although the class is imported only when it is needed.
def project_detector(project: Project, device: str = "auto", *, notify: Notify = warn) -> "Detector":  # noqa: UP037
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


def _classified_images(project: Project, device: str) -> Iterator[tuple[Analysis, ImageLabels, int]]:
    """Yield each image that has class labels, with its labels and its share of the unlabelled sources."""
    images = project.labels.classified_images()
    for image in images:
        analysis = Analysis(project, project.images.get(image), device=device)
        yield analysis, project.labels.on(image), _UNLABELLED // len(images) + 1


def _class_star(analysis: Analysis, listed: Sources, unlisted: Sources) -> Floats:
    return np.asarray(analysis.detector.table(analysis.exposure, listed, unlisted, analysis.photometry)["CLASS_STAR"])


def _features_result(analysis: Analysis, found: Detections) -> Result:
    return analysis.result("features", FEATURES, found.threshold, len(found.scored))


def _unmatched(labels: ImageLabels, found: Detections) -> Integers:
    """Return the rows of the labels with a class that no detection describes: missed sources, and reshaped ones."""
    described = np.isin(np.arange(len(labels.ids)), labels_of(found.accepted, labels)) & np.isnan(labels.ellipses.a)
    return np.flatnonzero((labels.class_names != "") & ~described)


def _marks_result(analysis: Analysis, found: Detections, marks: Ellipses) -> Result:
    return analysis.result("marks", _features_result(analysis, found).path.name, marks.columns.tolist())


def _marks_features(analysis: Analysis, labels: ImageLabels, rows: Integers) -> _Arrays:
    """Measure the sources of these labels as an export would. "which" tells the place in `rows` of each."""
    result = _marks_result(analysis, analysis.detections(), labels.ellipses[rows])
    if not (marks := result.load()):
        curated = curate(analysis, labels)
        wanted = np.isin(curated.label, rows)
        class_star = _class_star(analysis, curated.listed, curated.unlisted)
        features = source_features(analysis.exposure, curated.listed[wanted], curated.listed, class_star[wanted])
        result.store(marks := {"features": features, "which": np.searchsorted(rows, curated.label[wanted])})
    return marks


def _examples_on(
    labels: ImageLabels,
    found: Detections,
    features: Floats,
    unmatched: Integers,
    marks: _Arrays | None,
    unlabelled: int,
) -> _ImageExamples:
    features, label = features[found.scored.score >= found.threshold], labels_of(found.accepted, labels)
    has_class = np.append(labels.class_names, "")[label] != ""
    others = features[~has_class & np.append(labels.is_source, True)[label]]
    described = has_class & ~np.isin(label, unmatched)
    features, rows = features[described], label[described]
    if marks:
        features, rows = np.concatenate([features, marks["features"]]), np.append(rows, unmatched[marks["which"]])
    return _ImageExamples(
        features, labels.class_names[rows], others[:: len(others) // unlabelled + 1], labels.ids[rows]
    )


def _joined(parts: list[_ImageExamples]) -> Examples:
    nothing = np.empty((0, len(FEATURES)), np.float32)
    empty = _ImageExamples(nothing, np.empty(0, str), nothing, np.empty(0, int))
    features, names, unlabelled, ids = map(np.concatenate, zip(empty, *parts, strict=True))
    return Examples(features, names, unlabelled)[np.argsort(ids)].thinned()
