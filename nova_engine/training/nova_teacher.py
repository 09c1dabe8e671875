"""The dual-teacher trainer (Nova Teacher, Algorithm 1). The two teachers share their weights."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from nova_engine.geometry.ellipses import Ellipses
from nova_engine.network.base import Network
from nova_engine.network.decoding import detections
from nova_engine.network.encoding import CONFIDENCE
from nova_engine.network.hardware import fastest_precision
from nova_engine.sources import Sources
from nova_engine.training import supervision
from nova_engine.training.config import TrainingConfig
from nova_engine.training.examples import Examples
from nova_engine.training.grid import Grid, as_batch, as_mosaic
from nova_engine.training.loop import Losses, Stateful
from nova_engine.training.loss import detection_loss
from nova_engine.training.optimiser import Optimiser
from nova_engine.training.targets import Targets
from nova_engine.training.views import Views, draw_views

PSEUDO_LABEL_FLOOR = 0.03
"""A peak of lower confidence is plain sky, and not even a hard negative."""
_CLEAR_QUANTILE = 0.75
"""Of the confidences at the labels. The lower ones belong to faint sources, which would bias the label frequency."""
_FREQUENCY_RATE, _LOWEST_FREQUENCY = 0.1, 0.01
"""The label frequency is averaged over about ten batches, and is kept away from zero because it divides."""


class Trainer:
    """Trains a copy of a network with Nova Teacher. A step's batch depends only on the seed, the step and the rank.

    Parameters
    ----------
    start : Network
        The network to start from, on the device to train on.
    config : TrainingConfig
    pretrained : bool
        A pretrained network is its own first teacher, so only labelled places count in the supervised term. From random
        weights nothing else could teach what is no source, so that term takes all else as sky, except for the sources
        that the teacher has found.
    label_frequency : float, optional
        The confidence that a pretrained network gives a clear source. From random weights it is estimated as the run
        goes: with a tenth of the sources labelled, the burn-in leaves it near 0.1.
    """

    def __init__(self, start: Network, config: TrainingConfig, pretrained: bool, label_frequency: float = 1.0) -> None:
        self.config, self.pretrained, self.label_frequency = config, pretrained, label_frequency
        self.student = deepcopy(start)
        self.optimiser = Optimiser(self.student, config.optimiser, config.steps)
        self.burn_in = int(config.teacher.burn_in * config.steps) if config.teacher.enabled else config.steps
        self._average = AveragedModel(start, multi_avg_fn=get_ema_multi_avg_fn(config.teacher.momentum))
        self._average.requires_grad_(False)
        self._start = deepcopy(self.teacher) if pretrained else None
        self._rank = distributed.get_rank() if distributed.is_initialized() else 0
        self._forward = DistributedDataParallel(self.student) if distributed.is_initialized() else self.student

    @property
    def teacher(self) -> Network:
        """The starting network until the burn-in ends, and from then on a moving average of the student."""
        return cast(Network, self._average.module)

    @property
    def network(self) -> Network:
        """The result of the training: the teacher, or the student if no teacher ever followed it."""
        return self.teacher if self.burn_in < self.config.steps else self.student

    def step(self, examples: Examples, step: int) -> Losses:
        """Learn from one batch, and return the terms of Eq. 9."""
        settings = self.config.teacher
        views = draw_views(examples, self.config.views, np.random.default_rng([self.config.seed, step, self._rank]))
        if step == self.burn_in:
            self._average.update_parameters(self.student)  # The first update is a plain copy.
        terms = self._terms(views, step)
        total = terms["supervised"] + settings.unsupervised_weight * (
            settings.cvcm_weight * terms["cvcm"] + terms["teacher_student"]
        )
        self.optimiser.step(total)
        if step >= self.burn_in:
            self._average.update_parameters(self.student)
        return {name: term.item() for name, term in ({"total": total} | terms).items()}

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        return parts | {"label_frequency": self.label_frequency}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.label_frequency = state["label_frequency"]
        for name, part in self._parts.items():
            part.load_state_dict(state[name])

    @property
    def _parts(self) -> dict[str, Stateful]:
        return {"student": self.student, "teacher": self._average, "optimiser": self.optimiser}

    def _terms(self, views: Views, step: int) -> dict[str, Tensor]:
        """Return the supervised, CVCM and teacher-student terms of the loss for one batch."""
        settings, device, count = self.config.teacher, self.student.device, len(views.dimming)
        has_teacher = settings.enabled and (self.pretrained or step >= self.burn_in)
        # The labels of a pretrained start teach no sky, so there the teacher's sky counts from the first step.
        ramp = float(np.clip((step - self.burn_in) / (self.burn_in + 1), 0, 1))
        weight, source_weight = (1.0, ramp) if self.pretrained else (ramp, 1.0)
        source_weight *= settings.pseudo_source_weight
        exchanges = settings.cvcm and source_weight > 0

        pixels = torch.from_numpy(views.crops).to(device)
        with fastest_precision(device, self.config.mixed_precision):
            output = self._forward(pixels)
            predicted = self.teacher(pixels if exchanges else pixels[:count]) if has_teacher else output
        if not self.pretrained:
            self._estimate_label_frequency(as_mosaic(predicted[0][:count].detach()), views.weak.sources)
        grids = [Grid(views.strong.shape, level) for level in self.student.architecture.levels]
        unlabelled_is_sky = not self.pretrained or self.config.loss.unlabelled_is_sky
        in_weak = self._pseudo_labels([maps[:count] for maps in predicted]) if has_teacher else Sources.empty()
        likely = in_weak[in_weak.confidence > settings.tau_sky]
        labelled = [supervision.from_labels(views, grid, unlabelled_is_sky, likely) for grid in grids]
        nothing = torch.zeros((), device=device)
        terms = {"supervised": self._loss(output, labelled), "cvcm": nothing, "teacher_student": nothing}
        if not has_teacher:
            return terms

        guided = [[targets] for targets in self._guidance(views, grids, in_weak, pixels[count:], source_weight)]
        terms["teacher_student"] = weight * self._loss([maps[count:] for maps in output], guided, pseudo=True)
        if exchanges:
            in_strong = self._pseudo_labels([maps[count:] for maps in predicted])
            exchanged = [supervision.across_views(views, grid, in_weak, in_strong, settings.tau) for grid in grids]
            terms["cvcm"] = weight * source_weight * self._loss(output, exchanged, pseudo=True)
        return terms

    def _guidance(
        self, views: Views, grids: list[Grid], in_weak: Sources, strong_crops: Tensor, source_weight: float
    ) -> list[Targets]:
        """Return the strong view's targets at each level: the teacher's, anchored to a pretrained start's output."""
        settings = self.config.teacher
        if self._start is None:
            return [supervision.from_weak_teacher(views, grid, in_weak, source_weight, settings) for grid in grids]
        with fastest_precision(strong_crops.device, self.config.mixed_precision):
            at_start = self._start(strong_crops)
        # What the start detects is never taught as sky, or a few rejections could snowball through the teacher.
        found = self._pseudo_labels(at_start)
        protected = found[found.confidence > settings.tau_low]
        guided = [
            supervision.from_weak_teacher(views, grid, in_weak, source_weight, settings, protected) for grid in grids
        ]
        if settings.anchor:
            for targets, grid, maps in zip(guided, grids, at_start, strict=True):
                confidence = as_mosaic(maps)[CONFIDENCE].float().sigmoid().cpu().numpy() / self.label_frequency
                supervision.anchor(targets, views, grid, confidence, Ellipses.join([in_weak, found]))
        return guided

    def _loss(self, output: list[Tensor], mosaics: Sequence[Sequence[Targets]], pseudo: bool = False) -> Tensor:
        """Return the detection loss. `mosaics` holds, for each level, the targets of each view that `output` covers."""
        batches = [Targets.concatenate([as_batch(mosaic) for mosaic in level]) for level in mosaics]
        weigh_rotation = pseudo and self.config.teacher.rotation_weight
        total = torch.zeros((), device=self.student.device)
        for maps, targets in zip(output, batches, strict=True):
            targets.geometry_weight[:] *= self.config.teacher.pseudo_shape_weight if pseudo else 1
            # A pretrained network keeps the scale of its confidence, since its threshold is set on that scale.
            targets.confidence[:] *= self.label_frequency if self.pretrained else 1
            total = total + detection_loss(maps, targets, self.config.loss, self.label_frequency, weigh_rotation)
        if self.config.loss.per_positive:
            return total / max(1, sum(int(np.count_nonzero(targets.geometry_weight)) for targets in batches))
        return total / (self.config.views.labelled_crops + self.config.views.other_crops)

    def _pseudo_labels(self, maps: list[Tensor]) -> Sources:
        """Decode a teacher's output for some crops, with confidences on which a clear source has 1."""
        floor = PSEUDO_LABEL_FLOOR * self.label_frequency**0.5
        found = detections([as_mosaic(level) for level in maps], self.teacher.architecture.levels, floor)
        return replace(found, confidence=np.minimum(found.confidence / self.label_frequency, 1))

    def _estimate_label_frequency(self, finest: Tensor, labelled: Ellipses) -> None:
        """Update the label frequency from the confidence at the labelled sources, as Elkan and Noto do."""
        confidence = finest[CONFIDENCE].float().sigmoid().cpu().numpy()
        at_labels = labelled.rescaled(1 / self.student.architecture.levels[0].stride).values_in(confidence)
        latest = float(np.quantile(at_labels, _CLEAR_QUANTILE)) if len(labelled) else self.label_frequency
        seen = torch.tensor(latest).to(finest.device)
        if distributed.is_initialized():
            distributed.all_reduce(seen)
            seen /= distributed.get_world_size()
        self.label_frequency += _FREQUENCY_RATE * (max(seen.item(), _LOWEST_FREQUENCY) - self.label_frequency)
