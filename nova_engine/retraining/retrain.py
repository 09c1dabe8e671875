"""What the Retrain button does: Nova Teacher learns the labels, and the project takes the model unless it is worse."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np

from nova_engine.errors import NovaError
from nova_engine.network.devices import leaving_a_core_free
from nova_engine.network.model import Model
from nova_engine.network.model_file import save_model
from nova_engine.network.model_paths import bundled_model
from nova_engine.progress import Notify, Progress, silent, stage, timed
from nova_engine.project.analysis import detector_for
from nova_engine.project.project import Project
from nova_engine.retraining.acceptance import Comparison, on_labels, on_patches
from nova_engine.retraining.patches import gather_patches
from nova_engine.retraining.plan import TrainingPlan
from nova_engine.training.config import RETRAIN
from nova_engine.training.nova_teacher import Trainer

THOROUGH_STEPS = 4 * RETRAIN.steps
COMPARED_PATCHES = 4
HELD_UNTIL = 0.7
"""The share of the steps after which the held-out labels are tested on, and join the others."""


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
    rng = np.random.default_rng(seed)
    start = detector_for(bundled_model(), device)
    previous = detector_for(project.models.current(), device).model
    lessons = gather_patches(project, start, rng, stage(progress, 0, 0.08))
    plan = TrainingPlan.of(start.model, lessons, steps or (THOROUGH_STEPS if thorough else RETRAIN.steps), seed, rng)
    model, unaware = _train(plan, timed(stage(progress, 0.08, 0.92)))

    progress(0.92, "Comparing with the model in use")
    # The model in use would look too good on labels that it was trained on.
    fresh = plan.patches(plan.held[plan.held > _last_label(project, previous)])
    patches = plan.patches(plan.ids)
    sample = [patches[row] for row in rng.permutation(len(patches))[:COMPARED_PATCHES]]
    comparison = Comparison(
        on_labels(previous, unaware, [patch for patch in fresh if patch.sources or patch.rejections]),
        *on_patches(previous, model, sample, plan.template, rng),
        learned_copies=bool(plan.copies),
    )

    count, last = len(plan.ids), int(plan.ids.max(initial=0))
    record = {"training": "retrain", "labels": count, "last_label": last, **plan.config.model_dump(mode="json")}
    save_model(replace(model, history=[*model.history, record]), path := project.models.new_path())
    comparison.plot(path.with_suffix(".png"))
    total = sum(project.labels.counts().values())
    used = f"{count} of {total} labels" if count < total else f"{count} label{'s' * (count != 1)}"
    project.models.record(path, summary := f"Trained on {used}. {comparison.words}", use=comparison.change >= 0)
    notify(summary)
    return project.models.current()


def _last_label(project: Project, model: Model) -> float:
    """The id of the last label that a model of this project can have been trained on."""
    return model.history[-1].get("last_label", np.inf) if project.models.in_use().number and model.history else 0


@leaving_a_core_free()
def _train(plan: TrainingPlan, progress: Progress) -> tuple[Model, Model]:
    """The trained model, and the same as it stood before it had seen the held-out labels."""
    trainer = Trainer(plan.start.network, plan.config, pretrained=True)
    unaware = plan.start
    steps = plan.config.steps
    examples = plan.examples(np.setdiff1d(plan.ids, plan.held))
    for step in range(steps):
        if step == int(HELD_UNTIL * steps):
            unaware = replace(plan.start, network=deepcopy(trainer.teacher))
            examples = plan.examples(plan.ids)
        progress((step + 1) / steps, f"Training, loss {trainer.step(examples, step)['total']:.2f}")
    return replace(plan.start, network=trainer.network), unaware
