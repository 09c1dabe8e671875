"""The catalogue's columns CLASS, CLASS_PROB and CLASS_STAR."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nova_engine.classification.classifier import Classification, Classifier
from nova_engine.classification.features import source_features
from nova_engine.classification.point_sources import point_source_probability
from nova_engine.exposure import Exposure
from nova_engine.photometry.flags import Flag
from nova_engine.sources import Sources

_LARGE_GALAXY, _RESOLVED_SPREAD = 5.0, 1.5
"""A source that is fitted as a galaxy, and is this many times as wide as a star, has at least this spread."""


def class_columns(
    exposure: Exposure, sources: Sources, measured: Mapping[str, NDArray[Any]], classifier: Classifier | None = None
) -> dict[str, NDArray[Any]]:
    """Classify all the listed sources of one image.

    Parameters
    ----------
    exposure : Exposure
        The image.
    sources : Sources
        The catalogue's rows.
    measured : mapping
        Their columns SPREAD_FIT, SPREADERR_FIT, SERSIC_FIT and FLAGS.
    classifier : Classifier, optional
        What a project has learned of the user's classes. Without it, each source is a star or a galaxy.

    Returns
    -------
    dict
        The columns CLASS, CLASS_PROB and CLASS_STAR.
    """
    # The spread is that of the core alone, which in a large galaxy may be a sharp or saturated nucleus.
    is_large = np.isfinite(measured["SERSIC_FIT"]) & (sources.size > _LARGE_GALAXY * exposure.psf.star.size)
    spread = np.where(is_large, np.fmax(measured["SPREAD_FIT"], _RESOLVED_SPREAD), measured["SPREAD_FIT"])
    saturated = (measured["FLAGS"] & Flag.SATURATED != 0) & ~is_large
    class_star = point_source_probability(spread, measured["SPREADERR_FIT"], saturated)
    if classifier is None:
        found = Classification.star_or_galaxy(class_star)
    else:
        found = classifier.classify(source_features(exposure, sources, sources, class_star))
    return {"CLASS": found.names, "CLASS_PROB": found.probability, "CLASS_STAR": class_star}
