"""How a Retrain is set up from a project's labels, so that the user has nothing to set."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.random import Generator

from nova_engine.errors import NovaError
from nova_engine.network.devices import leaving_a_core_free
from nova_engine.network.model import Model
from nova_engine.progress import Progress, silent
from nova_engine.retraining.detections import CachedModel, has_partner
from nova_engine.retraining.examples import training_examples
from nova_engine.retraining.instruments import InjectedPatch, Instrument, group_by_instrument
from nova_engine.retraining.kinds import FEWEST_CORRECTIONS, Intent
from nova_engine.retraining.patches import Patch
from nova_engine.sources import NO_ID
from nova_engine.training.config import TrainingConfig
from nova_engine.training.examples import REVIEWED, Examples
from nova_engine.training.loop import run_training
from nova_engine.training.nova_teacher import Trainer

TESTED_PIXELS = 2 * 512**2
"""The searched pixels that are tested, shared among the instruments. They hold about 500 injected stars."""

Test = tuple[Patch, InjectedPatch | None]
"""A patch on which models are compared, and the same patch with stars that no training has seen."""


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """Everything that one Retrain learns from and is tested on."""

    start: CachedModel
    """The base model, set to list the clumps of galaxies if the user marks them."""
    patches: list[Patch]
    intent: Intent
    examples: Examples
    tests: dict[Instrument, list[Test]]

    @classmethod
    def of(cls, base: CachedModel, patches: list[Patch], rng: Generator) -> Self:
        """Work out what the labels ask for, and inject stars for the training and, separately, for the test."""
        if not any(len(patch.labels) or (patch.coverage == REVIEWED).any() for patch in patches):
            raise NovaError("There is nothing to learn from: every label and reviewed area lies in an ignored area.")
        start = _with_clumps_if_marked(base, patches)
        intent, instruments = Intent.of(patches, start), group_by_instrument(patches, start)
        tests, taught = {}, []
        for instrument in instruments:
            chosen = _sample(instrument.patches, TESTED_PIXELS / len(instruments), rng)
            tests[instrument] = [(patch, instrument.with_stars(patch, intent.wanted_stars, rng)) for patch in chosen]
            taught += [stars for patch in chosen if (stars := instrument.with_stars(patch, intent.clear_stars, rng))]
        return cls(start, patches, intent, training_examples(patches, taught, start), tests)

    @leaving_a_core_free()
    def train(self, config: TrainingConfig, progress: Progress = silent) -> tuple[Model, list[float]]:
        """Return the starting model after training with Nova Teacher, and the total loss at each step."""
        start = self.start.model
        # A model that was trained on sparse labels has its threshold at half the confidence of a clear source.
        label_frequency = 1.0 if start.pretrained else min(1.0, 2 * start.threshold)
        trainer = Trainer(start.network, config, pretrained=True, label_frequency=label_frequency)
        curves = run_training(iter, partial(trainer.step, self.examples), config.steps, progress)
        return replace(start, network=trainer.network), curves["total"]


def _sample(patches: list[Patch], pixels: float, rng: Generator) -> list[Patch]:
    """Draw patches at random until they hold this many searched pixels, or there are no more."""
    shuffled = [patches[row] for row in rng.permutation(len(patches))]
    return shuffled[: np.searchsorted(np.cumsum([patch.searched_pixels for patch in shuffled]), pixels) + 1]


def _with_clumps_if_marked(base: CachedModel, patches: list[Patch]) -> CachedModel:
    """Return the base model, set to list clumps if several of the marks that it misses are on clumps."""
    missed = {patch: patch.clicks[patch.is_source & ~base.is_right(patch)] for patch in patches if len(patch.labels)}
    if base.model.clumps or sum(map(len, missed.values())) < FEWEST_CORRECTIONS:
        return base
    with_clumps, count = replace(base, model=replace(base.model, clumps=True)), 0
    for patch, marks in missed.items():
        if len(marks):
            found = with_clumps.scored(patch)
            count += int(has_partner(found[found.parent != NO_ID], marks).sum())
    return with_clumps if count >= FEWEST_CORRECTIONS else base
