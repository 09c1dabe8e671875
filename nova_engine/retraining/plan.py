"""How a Retrain is set up from its labels, so that the user has nothing to set."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from nova_engine.geometry.ellipses import Ellipses, Integers
from nova_engine.network.model import Model
from nova_engine.retraining.acceptance import injection_errors
from nova_engine.retraining.patches import TrainingPatch
from nova_engine.retraining.template import Template
from nova_engine.training.config import RETRAIN, TrainingConfig
from nova_engine.training.examples import Examples, LabelledImage

HELD_OUT, MOST_HELD_OUT = 0.2, 25
FIELDS_OF_COPIES, UNFAMILIAR = 12, 0.35
FEWEST_STACKED = 10
"""A stack of fewer sources can look odd by chance."""


@dataclass(frozen=True)
class TrainingPlan:
    start: Model
    config: TrainingConfig
    lessons: list[TrainingPatch]
    ids: Integers
    held: Integers
    """The ids of the labels that are tested on before they are taught."""
    template: Template | None
    copies: list[LabelledImage]

    @classmethod
    def of(cls, start: Model, lessons: list[TrainingPatch], steps: int, seed: int, rng: Generator) -> Self:
        ids = np.unique(np.concatenate([lesson.ids for lesson in lessons]))
        held = rng.permutation(ids)[: min(int(HELD_OUT * len(ids)), MOST_HELD_OUT)]
        marks = [(each, each.is_source & each.is_own & ~np.isin(each.ids, held)) for each in lessons]
        template = Template.of([(lesson.pixels, lesson.clicks.centres[rows]) for lesson, rows in marks])
        rate = learning_rate_for(lessons)
        trust = trust_for(lessons)
        copies = []
        if template and template.stacked >= FEWEST_STACKED and _is_unfamiliar(start, template, rng):
            lessons = [lesson.shaped_like(template) for lesson in lessons if not lesson.binned]
            copies = [template.field(rng) for _ in range(FIELDS_OF_COPIES)]
            rate = RETRAIN.optimiser.learning_rate
        config = RETRAIN.replace(
            steps=steps, seed=seed, optimiser={"learning_rate": rate}, teacher={"pseudo_source_weight": trust}
        )
        return cls(start, config, lessons, ids, held, template, copies)

    def examples(self, ids: Integers) -> Examples:
        return Examples.of([lesson.showing(np.isin(lesson.ids, ids)) for lesson in self.lessons] + self.copies)

    def patches(self, ids: Integers) -> list[LabelledImage]:
        """At the frame's own scale, each showing those of these labels that are its own."""
        return [each.showing(np.isin(each.ids, ids) & each.is_own) for each in self.lessons if not each.binned]


def learning_rate_for(lessons: list[TrainingPatch]) -> float:
    """Small steps where the labels mostly confirm the model: large ones would cost more than there is to gain."""
    wrong = sum((lesson.is_detected != lesson.is_source)[lesson.is_own].sum() for lesson in lessons)
    labels = sum(lesson.is_own.sum() for lesson in lessons)
    # The full rate once a third of the labels correct the model. A handful of labels never gets there.
    return RETRAIN.optimiser.learning_rate * float(np.clip(3 * wrong / (labels + 20), 0.07, 1)) ** 2


def trust_for(lessons: list[TrainingPatch]) -> float:
    """Where the user rejects many detections, pseudo-labels would teach the unclicked ones of their kind back in."""
    verdicts = np.concatenate([each.is_source[each.is_own & each.is_detected] for each in lessons])
    rejected = int((~verdicts).sum())
    # Enough rejections hold their own against the pseudo-labels, which then keep faint sources from being forgotten.
    return RETRAIN.teacher.pseudo_source_weight * min(
        1, max(1 - 5 * rejected / (len(verdicts) + 10), (rejected / 60) ** 2)
    )


def _is_unfamiliar(model: Model, template: Template, rng: Generator) -> bool:
    """Copies help where the model mistakes the very shape of a star. Elsewhere they would only narrow what it knows."""
    noise = rng.standard_normal((320, 320), np.float32)
    return bool(injection_errors([model], template, noise, Ellipses.empty(), rng).mean() > UNFAMILIAR)
