"""What the Retrain button does: Nova Teacher learns the labels, and the project takes the model unless it is worse."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from nova_engine.detector.model import Model
from nova_engine.detector.model_file import save_model
from nova_engine.errors import NovaError
from nova_engine.evaluation.comparison import Comparison, injection_errors, on_injected, on_labels
from nova_engine.geometry.ellipses import Ellipses, Integers
from nova_engine.progress import Notify, Progress, silent, stage, timed
from nova_engine.project.models import bundled_model
from nova_engine.project.project import Project
from nova_engine.training.config import RETRAIN, TrainingConfig
from nova_engine.training.examples import Examples, LabelledImage
from nova_engine.training.nova_teacher import Trainer
from nova_engine.training.template import Template
from nova_engine.workflows.analyse import detector_for
from nova_engine.workflows.lessons import MOST_PATCHES, Lesson, gather_lessons

THOROUGH_STEPS = 4 * RETRAIN.steps
FIELDS_OF_COPIES, UNFAMILIAR = 12, 0.35
HELD_OUT, MOST_HELD_OUT, HELD_UNTIL = 0.2, 25, 0.7
"""A share of the new labels is held out for a share of the steps. They are then tested on, and join the others."""


def retrain(
    project: Project,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
    thorough: bool = False,
    notify: Notify = silent,
) -> Path:
    """Train on all the labels, tell `notify` how the result compares, and return the file of the model now in use.

    Each run starts from the bundled model, so that no mistake of an earlier run lives on.
    """
    if not project.labels.teaching_images(limit=1):
        raise NovaError("There are no labels to learn from. Mark a source or reject a detection first.")
    if steps is not None and steps < 1:
        raise NovaError(f"Training needs at least one step, not {steps}.")
    rng, start = np.random.default_rng(seed), detector_for(bundled_model(), device)
    previous = detector_for(project.models.current(), device).model
    lessons = gather_lessons(project, start, rng, stage(progress, 0, 0.08))
    rate = learning_rate_for(lessons, start.threshold)
    steps = steps or (THOROUGH_STEPS if thorough else RETRAIN.steps)
    config = RETRAIN.but(
        steps=steps,
        seed=seed,
        optimiser={"learning_rate": rate},
        teacher={"trust": trust_for(lessons, start.threshold)},
    )
    ids = np.unique(np.concatenate([lesson.ids for lesson in lessons]))
    held = _held_out(ids, rng)
    marks = [
        (lesson.pixels, lesson.clicks.centres[lesson.is_source & lesson.is_own & ~np.isin(lesson.ids, held)])
        for lesson in lessons
    ]
    template, copies, first = Template.of(marks), [], start.model
    if template and _is_unfamiliar(start.model, template, rng):
        lessons, copies = (
            [lesson.shaped_like(template) for lesson in lessons if not lesson.binned],
            [template.field(rng) for _ in range(FIELDS_OF_COPIES)],
        )
        first = replace(first, halves=False)
        config = config.but(optimiser={"learning_rate": RETRAIN.optimiser.learning_rate})
    model, unaware = _train(first, lessons, copies, held, config, timed(stage(progress, 0.08, 0.92)))

    progress(0.92, "Comparing with the model in use")
    # The model in use would look too good on labels that it was trained on.
    fresh = held[held > _last_label(project, previous)]
    held_out = [
        lesson.showing(rows) for lesson in lessons if (rows := np.isin(lesson.ids, fresh) & lesson.is_own).any()
    ]
    images = [lesson.showing(np.ones(len(lesson.ids), bool)) for lesson in lessons if not lesson.binned]
    comparison = Comparison(on_labels(previous, unaware, held_out), on_injected(previous, model, images, template, rng))

    record = {
        "training": "retrain",
        "labels": len(ids),
        "last_label": int(ids.max(initial=0)),
        **config.model_dump(mode="json"),
    }
    save_model(replace(model, history=[*model.history, record]), path := project.models.new_path())
    comparison.plot(path.with_suffix(".png"))
    share = (
        f"a random {len(ids)} of the labels"
        if len(images) > MOST_PATCHES
        else f"{len(ids)} label{'s' * (len(ids) != 1)}"
    )
    summary = f"Trained on {share}. {comparison.words}"
    project.models.record(path, summary, use=comparison.change >= 0)
    notify(summary)
    return project.models.current()


def learning_rate_for(lessons: list[Lesson], threshold: float) -> float:
    """Small steps where the labels mostly confirm the model: large ones would cost more than there is to gain."""
    wrong = sum(((lesson.ellipses.score >= threshold) != lesson.is_source)[lesson.is_own].sum() for lesson in lessons)
    labels = sum(lesson.is_own.sum() for lesson in lessons)
    # The full rate once a third of the labels correct the model. A handful of labels never gets there.
    return RETRAIN.optimiser.learning_rate * float(np.clip(3 * wrong / (labels + 10), 0.15, 1)) ** 2


def trust_for(lessons: list[Lesson], threshold: float) -> float:
    """Where the user rejects many detections, pseudo-labels would teach the unclicked ones of their kind back in."""
    verdicts = np.concatenate(
        [lesson.is_source[lesson.is_own & (lesson.ellipses.score >= threshold)] for lesson in lessons]
    )
    rejected = int((~verdicts).sum())
    # Enough rejections hold their own against the pseudo-labels, which then keep faint sources from being forgotten.
    return RETRAIN.teacher.trust * min(1, max(1 - 5 * rejected / (len(verdicts) + 10), (rejected / 60) ** 2))


def _is_unfamiliar(model: Model, template: Template, rng: Generator) -> bool:
    """Copies help where the model mistakes the very shape of a star. Elsewhere they would only narrow what it knows."""
    noise = rng.standard_normal((320, 320), np.float32)
    return bool(injection_errors([model], template, noise, Ellipses.of(), rng).mean() > UNFAMILIAR)


def _held_out(ids: Integers, rng: Generator) -> Integers:
    return rng.permutation(ids)[: min(int(HELD_OUT * len(ids)), MOST_HELD_OUT)]


def _last_label(project: Project, model: Model) -> float:
    """The id of the last label that a model of this project can have been trained on."""
    return model.history[-1].get("last_label", np.inf) if project.models.in_use().number and model.history else 0


def _train(
    start: Model,
    lessons: list[Lesson],
    copies: list[LabelledImage],
    held: Integers,
    config: TrainingConfig,
    progress: Progress,
) -> tuple[Model, Model]:
    """The trained model, and the same as it stood before it had seen the held-out labels."""
    trainer, unaware = Trainer(start.network, config, pretrained=True), start
    examples = Examples.of([lesson.showing(~np.isin(lesson.ids, held)) for lesson in lessons] + copies)
    for step in range(config.steps):
        if step == int(HELD_UNTIL * config.steps):
            unaware = replace(start, network=deepcopy(trainer.teacher))
            examples = Examples.of([lesson.showing(np.ones(len(lesson.ids), bool)) for lesson in lessons] + copies)
        progress((step + 1) / config.steps, f"Training, loss {trainer.step(examples, step)['total']:.2f}")
    return replace(start, network=trainer.network), unaware
