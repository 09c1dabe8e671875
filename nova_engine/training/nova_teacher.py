"""The dual-teacher loop (Nova Teacher, Algorithm 1), scaled to a run of seconds."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nova_engine.detector.decoding import detections
from nova_engine.detector.devices import fastest_precision
from nova_engine.detector.network import Network
from nova_engine.progress import Progress
from nova_engine.training import supervision
from nova_engine.training.cgps import SCORE_FLOOR
from nova_engine.training.loss import detection_loss
from nova_engine.training.optimiser import Optimiser, schedule
from nova_engine.training.targets import Targets
from nova_engine.training.views import LabelledImage, Views, ViewSampler


@dataclass(frozen=True)
class TeacherSettings:
    steps: int = 250
    seed: int = 0
    learning_rate: float = 7e-4
    labelled_crops: int = 6
    other_crops: int = 2
    burn_in: float = 0.3
    """The share of the steps before the teachers start to follow the student."""
    momentum: float = 0.95
    trust: float = 0.3
    """What a pseudo-source weighs against pseudo-sky, after a ramp from zero at the end of the burn-in."""
    unsupervised_weight: float = 2.0
    """Omega in Eq. 9."""
    cvcm_weight: float = 0.8
    """Lambda in Eq. 9."""


def learning_rate_for(images: list[LabelledImage], threshold: float) -> float:
    """Small steps where the labels mostly confirm the model: large ones would cost more than there is to gain."""
    wrong = sum(
        (image.sources.score < threshold).sum() + (image.rejections.score >= threshold).sum() for image in images
    )
    labels = sum(len(image.sources) + len(image.rejections) for image in images)
    # The full rate once a third of the labels correct the model. A handful of labels never gets there.
    return TeacherSettings.learning_rate * float(np.clip(3 * wrong / (labels + 10), 0.15, 1)) ** 2


def train_nova_teacher(
    start: Network, images: list[LabelledImage], settings: TeacherSettings, progress: Progress
) -> Network:
    """Train a copy of `start` on sparse labels, and return the teacher. The two teachers share their weights."""
    student, teacher = deepcopy(start), deepcopy(start).requires_grad_(False)
    optimiser = Optimiser(student, weight_decay=0)
    sampler = ViewSampler(images, np.random.default_rng(settings.seed))
    burn_in = int(settings.burn_in * settings.steps)
    for step in range(settings.steps):
        batch = [sampler.at_a_label() for _ in range(settings.labelled_crops)]
        batch += [sampler.anywhere() for _ in range(settings.other_crops)]
        ramp = float(np.clip((step - burn_in) / (burn_in + 1), 0, 1))
        loss = _total_loss(student, teacher, batch, ramp * settings.trust, settings)
        optimiser.step(loss, settings.learning_rate * schedule(step, settings.steps))
        if step >= burn_in:
            follow(teacher, student, settings.momentum if step > burn_in else 0)
        progress((step + 1) / settings.steps, f"Training, loss {loss.item():.2f}")
    return teacher


@torch.no_grad()
def follow(teacher: Network, student: Network, momentum: float) -> None:
    """One step of the exponential moving average."""
    for mine, theirs in zip(teacher.parameters(), student.parameters(), strict=True):
        mine.lerp_(theirs, 1 - momentum)


def _total_loss(
    student: Network, teacher: Network, batch: list[Views], trust: float, settings: TeacherSettings
) -> Tensor:
    """Eq. 9."""
    both = np.stack([views.weak.pixels for views in batch] + [views.strong for views in batch])
    pixels = torch.from_numpy(both).to(student.device)
    with fastest_precision(student.device):
        output, taught = student(pixels), teacher(pixels).cpu()
    scored = [detections(maps, SCORE_FLOOR) for maps in taught]
    in_weak, in_strong = scored[: len(batch)], scored[len(batch) :]

    def on_both_views(pairs: list[tuple[Targets, Targets]]) -> Tensor:
        return detection_loss(output, Targets.stack([weak for weak, _ in pairs] + [strong for _, strong in pairs]))

    supervised = on_both_views([supervision.from_labels(views) for views in batch])
    cvcm = on_both_views(list(map(supervision.across_views, batch, in_weak, in_strong)))
    guided = [supervision.from_weak_teacher(views, found, trust) for views, found in zip(batch, in_weak, strict=True)]
    teacher_student = detection_loss(output[len(batch) :], Targets.stack(guided))
    unsupervised = settings.cvcm_weight * trust * cvcm + teacher_student
    return (supervised + settings.unsupervised_weight * unsupervised) / len(batch)
