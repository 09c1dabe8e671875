"""What the Retrain button does: Nova Teacher learns the labels, and the project takes as much of that as is safe."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nova_engine.errors import NovaError
from nova_engine.network.devices import choose_device
from nova_engine.network.model_file import save_model
from nova_engine.progress import Notify, Progress, silent, stage, timed, warn
from nova_engine.project.analysis import detector_for
from nova_engine.project.project import Project
from nova_engine.project.retrain_report import RetrainReport
from nova_engine.retraining.detections import CachedModel
from nova_engine.retraining.patches import gather_patches
from nova_engine.retraining.plan import TrainingPlan
from nova_engine.retraining.report import instrument_reports, label_report
from nova_engine.retraining.selection import select_model
from nova_engine.training.config import RETRAIN

THOROUGH_STEPS = 4 * RETRAIN.steps


def retrain(
    project: Project,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    thorough: bool = False,
    *,
    progress: Progress = silent,
    notify: Notify | None = None,
) -> Path:
    """Train the project's base model on all the labels, and use the result if it passes the acceptance test.

    The new model joins the project's history either way, with a report that `project.models.history()[-1].report()`
    returns.

    Parameters
    ----------
    project : Project
    steps : int, optional
        The number of training steps. The default takes about ten seconds on a CPU.
    seed : int, optional
        The same seed and labels give the same model on the same machine.
    device : str, optional
        `cpu`, `cuda`, `cuda:N` or `mps`. With `auto`, the project's setting decides.
    thorough : bool, optional
        Whether to train four times as long. It has no effect if `steps` is given.
    progress : callable, optional
        Is told the share that is done and what is happening.
    notify : callable, optional
        Is told the report's summary, and if a GPU cannot be used. Without it, only the latter is issued, as a warning.

    Returns
    -------
    Path
        The file of the model that is now in use.
    """
    if not project.labels.teaching_images(limit=1):
        raise NovaError("There are no labels to learn from. Mark a source or reject a detection first.")
    if steps is not None and steps < 1:
        raise NovaError(f"Training needs at least one step, not {steps}.")
    config = RETRAIN.replace(steps=steps or (THOROUGH_STEPS if thorough else RETRAIN.steps), seed=seed)
    settings, rng = project.settings.get(), np.random.default_rng(seed)
    device = choose_device(settings.device if device == "auto" else device, notify or warn)
    base_record, used_record = project.models.base(), project.models.in_use()
    detector = detector_for(base_record.path, device)
    base = in_use = CachedModel(detector.with_clumps(settings.clumps).model, settings.threshold)
    if used_record != base_record:
        in_use = replace(base, model=detector_for(used_record.path, device).with_clumps(settings.clumps).model)

    plan = TrainingPlan.of(base, gather_patches(project, detector, rng, stage(progress, 0, 0.15)), rng)
    trained, losses = plan.train(config, timed(stage(progress, 0.15, 0.85)))
    selection = select_model(plan, trained, in_use, stage(progress, 0.85, 0.97))

    progress(0.97, "Writing the report")
    report = RetrainReport(
        compared_with=used_record.number,
        base=base_record.number,
        refusal=selection.refusal,
        strength=selection.strength,
        labels=label_report(plan, base, in_use, selection.model),
        labels_in_project=sum(project.labels.counts().values()),
        instruments=instrument_reports(plan, in_use, selection.model),
        device=device,
        losses=tuple(losses),
    )
    record = {"training": "retrain", "labels": report.labels.trained_on, "strength": selection.strength}
    history = [*trained.history, record | config.model_dump(mode="json")]
    clumps = detector.model.clumps if settings.clumps else trained.clumps  # The project's setting is not the model's.
    save_model(replace(selection.model.model, history=history, clumps=clumps), path := project.models.new_path())
    project.models.record_retrained(path, report)
    if notify:
        notify(report.summary)
    return project.models.current()
