"""What the Retrain button does: clicks become ellipses, Nova Teacher learns them, and the project takes the model."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from nova_engine.detector.model_file import save_model
from nova_engine.errors import NovaError
from nova_engine.imaging.sky import significance
from nova_engine.progress import Progress, silent, stage
from nova_engine.project.images import ProjectImage
from nova_engine.project.project import Project
from nova_engine.training.nova_teacher import TeacherSettings, learning_rate_for, train_nova_teacher
from nova_engine.training.views import LabelledImage
from nova_engine.workflows.detect import Detector

UNLABELLED_IMAGES = 4
"""How many images without labels join the labelled ones. A short run would see little of any more."""


def retrain(
    project: Project, steps: int | None = None, seed: int = 0, device: str = "auto", progress: Progress = silent
) -> Path:
    """Train on all the labels, make the result the project's model, and return its file.

    Each run starts from the bundled model, so the result depends on today's labels, and on no earlier run.
    """
    counts, images = project.labels.counts(), project.images.all()
    if not counts:
        raise NovaError("There are no labels to learn from. Mark a source or reject a detection first.")
    if steps is not None and steps < 1:
        raise NovaError(f"Training needs at least one step, not {steps}.")
    detector = Detector(device=device)
    others = [image for image in images if image.id not in counts]
    chosen = [image for image in images if image.id in counts]
    chosen += [others[row] for row in np.random.default_rng(seed).permutation(len(others))[:UNLABELLED_IMAGES]]
    prepared = []
    for done, image in enumerate(chosen):
        progress(0.1 * done / len(chosen), "Turning clicks into ellipses")
        try:
            prepared.append(_prepare(project, image, detector))
        except NovaError:
            if image.id in counts:  # No label is lost with an unlabelled image.
                raise
    settings = TeacherSettings(steps or TeacherSettings.steps, seed, learning_rate_for(prepared, detector.threshold))
    network = train_nova_teacher(detector.model.network, prepared, settings, stage(progress, 0.1, 1))

    record = {"training": "retrain", "labels": sum(counts.values()), **asdict(settings)}
    path = project.models.new_path()
    save_model(replace(detector.model, network=network, history=[*detector.model.history, record]), path)
    project.models.adopt(path)
    return path


def _prepare(project: Project, image: ProjectImage, detector: Detector) -> LabelledImage:
    pixels, labels = significance(image.read().pixels), project.labels.on(image.id)
    # Rejections get ellipses too: they set how wide an area is taught as empty.
    ellipses = detector.ellipses_at(pixels, labels.points)
    rejected = replace(ellipses[~labels.is_source], x=labels.rejections[:, 0], y=labels.rejections[:, 1])
    return LabelledImage(pixels, ellipses[labels.is_source], rejected)
