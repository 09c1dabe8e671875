"""The jobs behind the review queue and the classes."""

from dataclasses import dataclass

import numpy as np

from nova_engine.jobs.images import ImageJob
from nova_engine.jobs.job import Job, Lane
from nova_engine.progress import Notify, Progress
from nova_engine.project.classifying import image_features, project_examples
from nova_engine.review.pool import Pool
from nova_engine.review.questions import Question
from nova_engine.review.similar import similar_questions

_AUDITS = 200
"""This many audits last for 2,000 answers."""
_LOOK_ALIKES = 160


@dataclass(frozen=True)
class GatherCases(Job[Pool]):
    """Find the cases that the queue then ranks in the window, after each answer."""

    title = "Looking for likely mistakes"

    def run(self, progress: Progress, notify: Notify) -> Pool:
        rng = np.random.default_rng(self.project.labels.edits_made())
        return Pool.gather(self.project, _AUDITS, rng, "auto", progress, notify)


@dataclass(frozen=True)
class FindSimilar(ImageJob[list[Question]]):
    """Find the places in the project that look like the source at a 0-based position."""

    title = "Looking for more like it"

    place: tuple[float, float]

    def run(self, progress: Progress, notify: Notify) -> list[Question]:
        image = self.project.images.get(self.image)
        return similar_questions(self.project, image, self.place, _LOOK_ALIKES, "auto", progress, notify)


@dataclass(frozen=True)
class MeasureFeatures(ImageJob[None]):
    """Store the features of an image's sources, and of all the project's sources that have a class."""

    title = "Telling stars from galaxies"
    lane = Lane.VIEW

    def run(self, progress: Progress, notify: Notify) -> None:
        image_features(self.analysis())
        project_examples(self.project, "auto", progress, notify)
