"""How a Retrain is set up from a project's labels, so that the user has nothing to set."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.random import Generator

from nova_engine.errors import NovaError
from nova_engine.network.frozen import FrozenNetwork
from nova_engine.network.hardware import leaving_a_core_free
from nova_engine.network.model import Model
from nova_engine.progress import Progress, silent
from nova_engine.retraining.detections import CachedModel
from nova_engine.retraining.examples import injected_image, real_images
from nova_engine.retraining.instruments import InjectedPatch, Instrument, group_by_instrument
from nova_engine.retraining.kinds import FEWEST_CORRECTIONS, STAR_KINDS, Intent, Kind
from nova_engine.retraining.patches import Patch
from nova_engine.training.config import TrainingConfig
from nova_engine.training.examples import REVIEWED, Examples, LabelledImage
from nova_engine.training.loop import run_training
from nova_engine.training.nova_teacher import Trainer

TESTED_PIXELS = 2 * 512**2
"""The searched pixels that are tested, shared among the instruments. They hold about 500 injected stars."""
_MOST_MISSED = 0.35
"""The bundled model misses under a tenth of the clear stars that are injected with the right PSF."""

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
        start = base
        if sum(patch.marks_on_clumps for patch in patches) >= FEWEST_CORRECTIONS:
            start = replace(base, model=replace(base.model, clumps=True))
        intent, instruments = Intent.of(patches, start), group_by_instrument(patches, start)
        tests = {}
        labelled: list[LabelledImage] = []
        injected: list[LabelledImage] = []
        for instrument in instruments:
            chosen = _sample(instrument.patches, TESTED_PIXELS / len(instruments), rng)
            tests[instrument] = [(patch, instrument.with_stars(patch, intent.wanted_stars, rng)) for patch in chosen]
            if _has_wrong_psf(start, tests[instrument]):
                tests[instrument], chosen = [(patch, None) for patch in chosen], []
            for images, kinds in ((injected, intent.clear_stars), (labelled, intent.unwanted_stars)):
                copies = filter(None, (instrument.with_stars(patch, kinds, rng) for patch in chosen))
                images += [injected_image(copy, start, intent) for copy in copies]
            for patch in instrument.patches:
                labelled += real_images(patch, start)
        return cls(start, patches, intent, Examples.of(labelled).with_injected(injected), tests)

    @leaving_a_core_free()
    def train(self, config: TrainingConfig, progress: Progress = silent) -> tuple[Model, list[float]]:
        """Return the starting model after training with Nova Teacher, and the total loss at each step."""
        start = self.start.model
        # A model that was trained on sparse labels has its threshold at half the confidence of a clear source.
        label_frequency = 1.0 if start.pretrained else min(1.0, 2 * start.threshold)
        trainer = Trainer(start.network.trainable(), config, pretrained=True, label_frequency=label_frequency)
        curves = run_training(iter, partial(trainer.step, self.examples), config.steps, progress)
        calibration = start.calibration
        if calibration and (self.intent.ruled_out or self.intent.removed.difference(STAR_KINDS)):
            # The calibration knows that these sources are real, and would list them again.
            calibration = calibration.replace(defers_to_network=True)
        return replace(start, network=FrozenNetwork.of(trainer.network), calibration=calibration), curves["total"]


def _has_wrong_psf(base: CachedModel, tests: list[Test]) -> bool:
    """Return whether a model misses many clear injected stars but finds the marked ones, so that they differ."""
    injected = [stars.recovered_by(base)[0][stars.kinds != Kind.FAINT] for _, stars in tests if stars]
    marks = [base.is_right(patch)[patch.is_source] for patch, _ in tests]
    missed, marks_missed = (
        sum((~each).sum() for each in found) / (sum(map(len, found)) + 1) for found in (injected, marks)
    )
    return missed > max(_MOST_MISSED, 2 * marks_missed)


def _sample(patches: list[Patch], pixels: float, rng: Generator) -> list[Patch]:
    """Draw patches at random until they hold this many searched pixels, or there are no more."""
    shuffled = [patches[row] for row in rng.permutation(len(patches))]
    return shuffled[: np.searchsorted(np.cumsum([patch.searched_pixels for patch in shuffled]), pixels) + 1]
