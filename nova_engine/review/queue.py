"""The review queue over a whole project."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from numpy.random import Generator

from nova_engine.display.quadrants import FOUR_QUADRANTS, Quadrant
from nova_engine.errors import NovaError
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.matching import inside_any
from nova_engine.label_files.rows import AUDIT_REASON
from nova_engine.network.model_paths import model_checksum
from nova_engine.progress import Notify, Progress, silent
from nova_engine.project.analysis import Analysis
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import AreaKind, ImageLabels
from nova_engine.project.project import Project
from nova_engine.review.cases import REASONS, Cases
from nova_engine.review.ranking import AUDIT_EVERY, precision_in_words, spread_out
from nova_engine.sources import Sources

SECOND_VIEW_DIMMING = 0.9
MOST_IMAGES = 100
"""Of a larger project, each queue draws on this many images."""


@dataclass(frozen=True)
class Question:
    image: int
    x: float
    y: float
    score: float
    reason: str


@dataclass(frozen=True)
class Queue:
    questions: list[Question]
    worth_visiting: tuple[int, Quadrant] | None
    """The image and quadrant, of those not done, with the most to learn from."""


def review_queue(
    project: Project,
    count: int = 20,
    device: str = "auto",
    seed: int = 0,
    *,
    progress: Progress = silent,
    notify: Notify = silent,
) -> Table:
    """The unlabelled places most worth a verdict, in the order of asking, at 1-based positions."""
    queue = build_queue(project, count, device, progress, seed, notify)
    index = ImageIndex(project.images.all())
    names = {image: index.reference(project.images.get(image)) for image in {case.image for case in queue.questions}}
    rows = [(names[case.image], case.x + 1, case.y + 1, case.score, case.reason) for case in queue.questions]
    meta = {"precision": precision(project)}
    if queue.worth_visiting:
        image, quadrant = queue.worth_visiting
        meta["visit"] = f"{project.images.get(image).name}, {quadrant.value.lower()}"
    names_and_types = {"image": str, "X_IMAGE": float, "Y_IMAGE": float, "SCORE": float, "reason": str}
    return Table(rows=rows, names=list(names_and_types), dtype=list(names_and_types.values()), meta=meta)


def precision(project: Project) -> str:
    """Of the model in use, from the audited answers alone: the others were chosen for being doubtful."""
    return precision_in_words(*project.labels.audit(model_checksum(project.models.current())))


def build_queue(
    project: Project, count: int, device: str, progress: Progress, seed: int = 0, notify: Notify = silent
) -> Queue:
    images, model = project.images.all(), project.models.current()
    rng = np.random.default_rng([seed, project.labels.edits_made()])
    images = [images[row] for row in np.sort(rng.permutation(len(images))[:MOST_IMAGES])]
    open_cases = {}
    answered = []
    detected = {}
    worth = Counter[tuple[int, Quadrant]]()
    for done, image in enumerate(images):
        progress(done / len(images), f"Ranking {image.file_name}")
        analysis = Analysis(project, image, model, device)
        labels = project.labels.on(image.id)
        try:
            cases, accepted = cases_of(analysis), analysis.detections().accepted
        except NovaError as error:
            notify(f"{error} It is left out of the queue.")
            continue
        is_open = _is_open(labels, cases.points)
        open_cases[image.id] = cases[is_open]
        detected[image.id] = accepted[_is_open(labels, accepted.centres)]
        answered.append(cases.looks[~is_open])
        worth.update(dict(_worth_by_quadrant(image, cases[is_open])))
    if not open_cases:
        return Queue([], None)
    audits = _audits(detected, count // AUDIT_EVERY, rng)
    for audit in audits:
        cases = open_cases[audit.image]
        open_cases[audit.image] = cases[np.hypot(*(cases.points - (audit.x, audit.y)).T) > 1]
    owner = np.repeat(list(open_cases), [len(cases.score) for cases in open_cases.values()])
    cases = Cases.join(list(open_cases.values()))
    questions = [
        Question(
            int(owner[row]),
            float(cases.points[row, 0]),
            float(cases.points[row, 1]),
            float(cases.score[row]),
            REASONS[cases.reason[row]],
        )
        for row in spread_out(cases, np.concatenate(answered), count - len(audits), rng)
    ]
    for place, audit in enumerate(audits):
        questions.insert(AUDIT_EVERY * place + AUDIT_EVERY // 2, audit)
    return Queue(questions, worth.most_common(1)[0][0] if +worth else None)


def _is_open(labels: ImageLabels, points: Floats) -> Mask:
    closed = inside_any(Ellipses.circles(labels.points, 2.5), points)
    return ~(closed | labels.within(AreaKind.REVIEWED, points) | labels.within(AreaKind.IGNORED, points))


def _worth_by_quadrant(image: ProjectImage, cases: Cases) -> Iterator[tuple[tuple[int, Quadrant], float]]:
    for quadrant in FOUR_QUADRANTS:
        if not image.is_done(quadrant):
            yield (image.id, quadrant), float((cases.priority[quadrant.holds(cases.points, image.shape)] ** 2).sum())


def _audits(detected: dict[int, Sources], count: int, rng: Generator) -> list[Question]:
    """Each unlabelled detection has the same chance."""
    owner = np.repeat(list(detected), list(map(len, detected.values())))
    found = Sources.join(detected.values())
    rows = rng.choice(len(found), min(count, len(found)), replace=False)
    return [
        Question(int(owner[row]), float(found.x[row]), float(found.y[row]), float(found.score[row]), AUDIT_REASON)
        for row in rows
    ]


def cases_of(analysis: Analysis) -> Cases:
    result = analysis.result("cases", analysis.settings.sep, analysis.settings.threshold)
    if stored := result.load():
        return Cases(**stored)
    found, snr_image = analysis.detections(), analysis.exposure.snr_image
    noise = np.random.default_rng(0).standard_normal(snr_image.shape, np.float32)
    shallower = SECOND_VIEW_DIMMING * snr_image + (1 - SECOND_VIEW_DIMMING**2) ** 0.5 * noise
    second_view = analysis.detector.score(Exposure.of_pixels(shallower))
    cases = Cases.find(found.scored, second_view, found.threshold, analysis.candidates(), snr_image)
    result.store(cases.arrays)
    return cases
