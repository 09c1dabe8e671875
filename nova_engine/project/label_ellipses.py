"""Giving each marked source of a project an ellipse, by Sparse Generation."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from nova_engine.errors import NovaError
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.project.analysis import Analysis
from nova_engine.project.labels import ImageLabels
from nova_engine.project.project import Project

if TYPE_CHECKING:
    from nova_engine.detection.detector import Detector
    from nova_engine.sparse_generation.staircase import Parameters

_FITTED_IMAGES, _FITTED_ELLIPSES = 5, 100
"""The most images, and ellipses on each, that the three parameters are fitted on. More would only take longer."""


def label_ellipses(detector: Detector, image: Exposure, labels: Ellipses, parameters: Parameters) -> Ellipses:
    """Return an ellipse for each label: the user's own where there is one, and otherwise a generated one."""
    from nova_engine.sparse_generation.generate import ellipses_at

    unknown = np.isnan(labels.a)
    return labels.with_geometry(ellipses_at(detector.model, image, labels.centres, parameters)[unknown], unknown)


def fitted_parameters(project: Project, detector: Detector) -> Parameters:
    """Fit the parameters of Sparse Generation on the ellipses that the user has set, if there are enough."""
    from nova_engine.sparse_generation.generate import fit_to_known

    def examples() -> Iterator[tuple[Exposure, Ellipses]]:
        for image in project.labels.shaped_images(_FITTED_IMAGES):
            labels = project.labels.on(image)
            known = labels.ellipses[labels.is_source & ~np.isnan(labels.ellipses.a)][:_FITTED_ELLIPSES]
            with suppress(NovaError):  # An image that is missing stops no other.
                yield Analysis(project, project.images.get(image)).exposure, known

    return fit_to_known(detector.model, examples())


def stored_ellipses(analysis: Analysis, labels: ImageLabels) -> Ellipses | None:
    """Return the ellipses of the marked sources, if they have been generated for these labels."""
    stored = analysis.result("ellipses", labels.checksum).load()
    return Ellipses(*stored["ellipses"]) if stored else None


def source_ellipses(analysis: Analysis, labels: ImageLabels) -> Ellipses:
    """Return the ellipses of the marked sources in their order, and generate them if need be."""
    if (ellipses := stored_ellipses(analysis, labels)) is None:
        parameters = fitted_parameters(analysis.project, analysis.detector)
        ellipses = label_ellipses(analysis.detector, analysis.exposure, labels.ellipses[labels.is_source], parameters)
        analysis.result("ellipses", labels.checksum).store({"ellipses": ellipses.columns})
    return ellipses
