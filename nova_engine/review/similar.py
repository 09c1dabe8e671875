"""Finding the places in a project that look most like a given source."""

import numpy as np

from nova_engine.classification.features import FEATURES, source_features, squared_distances
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats
from nova_engine.geometry.matching import points_inside
from nova_engine.geometry.moments import adaptive_moments
from nova_engine.progress import Notify, Progress
from nova_engine.project.analysis import Analysis
from nova_engine.project.images import ProjectImage
from nova_engine.project.project import Project
from nova_engine.review.cases import Cases, cases_of
from nova_engine.review.pool import Answers, each_images_cases
from nova_engine.review.questions import Question, question_at
from nova_engine.sources import Sources

_INCIDENTAL = {"snr": 0.5, "score": 0.5, "isolation": 0.5, "contrast": 0.5}
"""These features count for less, since a fainter or more crowded object of the same kind is still wanted."""
_WEIGHTS = np.array([_INCIDENTAL.get(name, 1.0) for name in FEATURES], np.float32)


def similar_questions(
    project: Project,
    image: ProjectImage,
    place: tuple[float, float],
    count: int,
    device: str,
    progress: Progress,
    notify: Notify,
) -> list[Question]:
    """Return the unlabelled cases that look most like the source at a 0-based position, the most alike first."""
    image.check_position(*place)
    wanted, x, y = _source_at(Analysis(project, image, device=device), np.array([place]))

    def nearest(cases: Cases) -> Cases:
        return cases[np.argsort(squared_distances(cases.features * _WEIGHTS, wanted * _WEIGHTS)[:, 0])[:count]]

    best = Cases.empty()
    for cases in each_images_cases(project, np.random.default_rng(0), device, progress, notify):
        is_itself = (cases.image == image.id) & (cases.x == x) & (cases.y == y)
        best = nearest(Cases.join([best, cases[Answers.read(project, cases).is_open & ~is_itself]]))
    return [question_at(best, row, "like the source that you chose") for row in range(len(best))]


def _source_at(analysis: Analysis, point: Floats) -> tuple[Floats, float, float]:
    """Return the features and the centre of the case at a point. Where there is none, the light there is measured."""
    cases = cases_of(analysis)
    rows, _, radii = points_inside(cases.grown(DRAWN_SIGMAS), point)
    if len(rows):
        row = rows[radii.argmin()]
        return cases.features[[row]], cases.x[row], cases.y[row]
    exposure = analysis.exposure
    found = adaptive_moments(exposure.snr_image, Ellipses.circles(point, exposure.psf.star.size))
    features = source_features(exposure, Sources.at(found, score=0), cases[cases.listed], np.array([np.nan]))
    return features, found.x[0], found.y[0]
