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
from nova_engine.retraining.detections import CachedModel
from nova_engine.retraining.examples import injected_image, real_images
from nova_engine.retraining.instruments import InjectedPatch, Instrument, group_by_instrument
from nova_engine.retraining.kinds import FEWEST_CORRECTIONS, Intent, Kind
from nova_engine.retraining.patches import Patch
from nova_engine.training.config import TrainingConfig
from nova_engine.training.examples import REVIEWED, Examples
from nova_engine.training.loop import run_training
from nova_engine.training.nova_teacher import Trainer
from nova_engine.training.targets import SOURCE_SNR

TESTED_PIXELS = 2 * 512**2
"""The searched pixels that are tested, shared among the instruments. They hold about 500 injected stars."""
MOST_INJECTIONS = 3
"""Small images have room for few stars, so up to this many copies of each are trained on."""
UNFAMILIAR = 0.35
"""An instrument is unfamiliar if the base model makes more errors than this for each clear injected star.

On ordinary and crowded fields it makes under a quarter as many, and on stars of an unknown shape one or more.
"""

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
    has_unfamiliar: bool
    """Whether the base model mistakes the very shape of the stars of some instrument."""

    @classmethod
    def of(cls, base: CachedModel, patches: list[Patch], rng: Generator) -> Self:
        """Work out what the labels ask for, and inject stars for the training and, separately, for the test."""
        if not any(len(patch.labels) or (patch.coverage == REVIEWED).any() for patch in patches):
            raise NovaError("There is nothing to learn from: every label and reviewed area lies in an ignored area.")
        start = base
        if sum(patch.marks_on_clumps for patch in patches) >= FEWEST_CORRECTIONS:
            start = replace(base, model=replace(base.model, clumps=True))
        intent, instruments = Intent.of(patches, start), group_by_instrument(patches, start)
        tests, real, injected, has_unfamiliar = {}, [], [], False
        for instrument in instruments:
            chosen = _sample(instrument.patches, TESTED_PIXELS / len(instruments), rng)
            tests[instrument] = [(patch, instrument.with_stars(patch, intent.wanted_stars, rng)) for patch in chosen]
            rounds = np.clip(TESTED_PIXELS // sum(patch.searched_pixels for patch in chosen), 1, MOST_INJECTIONS)
            is_familiar = _is_familiar(start, tests[instrument])
            kinds = intent.clear_stars if is_familiar else intent.wanted_stars
            copies = filter(None, (instrument.with_stars(patch, kinds, rng) for patch in chosen * int(rounds)))
            injected += [injected_image(copy, instrument, is_familiar) for copy in copies]
            real += [image for patch in instrument.patches for image in real_images(patch, instrument, is_familiar)]
            has_unfamiliar |= not is_familiar
        return cls(start, patches, intent, Examples.of(real).with_injected(injected), tests, has_unfamiliar)

    @leaving_a_core_free()
    def train(self, config: TrainingConfig, progress: Progress = silent) -> tuple[Model, list[float]]:
        """Return the starting model after training with Nova Teacher, and the total loss at each step."""
        start = self.start.model
        # A model that was trained on sparse labels has its threshold at half the confidence of a clear source.
        label_frequency = 1.0 if start.pretrained else min(1.0, 2 * start.threshold)
        if self.has_unfamiliar:
            config = config.replace(views={"faintest_source": SOURCE_SNR})
        trainer = Trainer(start.network, config, pretrained=True, label_frequency=label_frequency)
        curves = run_training(iter, partial(trainer.step, self.examples), config.steps, progress)
        return replace(start, network=trainer.network), curves["total"]


def _is_familiar(base: CachedModel, tests: list[Test]) -> bool:
    """Return whether a model finds clear injected stars once each, so that its opinions are worth keeping."""
    errors, stars = 0, 0
    for injected in filter(None, (injected for _, injected in tests)):
        is_found, duplicates = injected.recovered_by(base)
        is_clear = injected.kinds != Kind.FAINT
        errors, stars = errors + (is_clear & ~is_found).sum() + duplicates, stars + is_clear.sum()
    return errors <= UNFAMILIAR * stars


def _sample(patches: list[Patch], pixels: float, rng: Generator) -> list[Patch]:
    """Draw patches at random until they hold this many searched pixels, or there are no more."""
    shuffled = [patches[row] for row in rng.permutation(len(patches))]
    return shuffled[: np.searchsorted(np.cumsum([patch.searched_pixels for patch in shuffled]), pixels) + 1]
