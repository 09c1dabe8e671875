"""Sparse Generation as a job of its own: the ellipses that a project's clicks stand for."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.imaging.scales import Pyramid
from nova_engine.project.labels import ImageLabels
from nova_engine.project.project import Project
from nova_engine.workflows.analyse import Analysis

if TYPE_CHECKING:
    from nova_engine.sparse_generation.staircase import Parameters
    from nova_engine.workflows.detect import Detector

_FITTED_IMAGES, _FITTED_ELLIPSES = 5, 100


def label_ellipses(detector: "Detector", image: Pyramid, labels: Ellipses, parameters: "Parameters") -> Ellipses:
    """One for each label: the user's own where there is one, with the score that the model gives the place."""
    generated = detector.ellipses_at(image, labels.centres, parameters)
    return Ellipses(*np.where(np.isnan(labels.a), generated.columns, replace(labels, score=generated.score).columns))


def fitted_parameters(project: Project, detector: "Detector") -> "Parameters":
    """Fitted on the ellipses that the user has set, if there are enough."""

    def examples() -> Iterator[tuple[Floats, Ellipses]]:
        for image in project.labels.shaped_images(_FITTED_IMAGES):
            labels = project.labels.on(image)
            known = labels.ellipses[labels.is_source & ~np.isnan(labels.ellipses.a)][:_FITTED_ELLIPSES]
            with suppress(NovaError):  # An image that is missing stops no other.
                yield Analysis(project, project.images.get(image)).pyramid.significance, known

    return detector.fit_sparse_generation(examples())


def stored_ellipses(analysis: Analysis, labels: ImageLabels) -> Ellipses | None:
    stored = analysis.result("ellipses", labels.checksum).load()
    return Ellipses(*stored["ellipses"]) if stored else None


def source_ellipses(analysis: Analysis, labels: ImageLabels) -> Ellipses:
    """Of the marked sources, in their order."""
    if (ellipses := stored_ellipses(analysis, labels)) is None:
        parameters = fitted_parameters(analysis.project, analysis.detector)
        ellipses = label_ellipses(analysis.detector, analysis.pyramid, labels.ellipses[labels.is_source], parameters)
        analysis.result("ellipses", labels.checksum).store({"ellipses": ellipses.columns})
    return ellipses
