"""The dual-teacher trainer (Nova Teacher, Algorithm 1). The two teachers share their weights."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from nova_engine.detection.search import SCORE_FLOOR
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.network.base import Network
from nova_engine.network.decoding import detections
from nova_engine.network.devices import fastest_precision
from nova_engine.network.encoding import CONFIDENCE
from nova_engine.sources import Sources
from nova_engine.training import supervision
from nova_engine.training.config import TrainingConfig
from nova_engine.training.examples import Examples
from nova_engine.training.grid import Grid, as_batch, as_sheet
from nova_engine.training.loss import detection_loss
from nova_engine.training.optimiser import Optimiser
from nova_engine.training.targets import Targets
from nova_engine.training.views import Views, draw_views


class Trainer:
    """Trains a copy of `start`. A step's batch is a function of the seed, the step and the process's rank alone.

    A `pretrained` start is its own first teacher, and only labelled places count in the supervised term. From random
    weights that term takes all else as sky, as in the paper: nothing else could teach what is no source.
    """

    def __init__(self, start: Network, config: TrainingConfig, pretrained: bool) -> None:
        self.config, self.pretrained = config, pretrained
        self.student = deepcopy(start)
        self.teacher = deepcopy(start).requires_grad_(False)
        self._start = deepcopy(self.teacher) if pretrained else None
        self.optimiser = Optimiser(self.student, config.optimiser, config.steps)
        self.burn_in = int(config.teacher.burn_in * config.steps) if config.teacher.enabled else config.steps
        self.ceiling = 1.0
        """The confidence that a clear source gets. With a tenth of the sources labelled, burn-in leaves it near 0.1."""
        self._rank = distributed.get_rank() if distributed.is_initialized() else 0
        self._forward = DistributedDataParallel(self.student) if distributed.is_initialized() else self.student

    @property
    def network(self) -> Network:
        """The result."""
        return self.teacher if self.burn_in < self.config.steps else self.student

    def step(self, examples: Examples, step: int) -> dict[str, float]:
        """Learn from one batch, and return the terms of Eq. 9."""
        settings = self.config.teacher
        views = draw_views(examples, self.config.views, np.random.default_rng([self.config.seed, step, self._rank]))
        if step == self.burn_in:
            follow(self.teacher, self.student, momentum=0)
        terms = self._terms(views, step)
        total = terms["supervised"] + settings.unsupervised_weight * (
            settings.cvcm_weight * terms["cvcm"] + terms["teacher_student"]
        )
        self.optimiser.step(total, step)
        if step >= self.burn_in:
            follow(self.teacher, self.student, settings.momentum)
        return {name: term.item() for name, term in ({"total": total} | terms).items()}

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in _STATEFUL} | {"ceiling": self.ceiling}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.ceiling = state["ceiling"]
        for name in _STATEFUL:
            getattr(self, name).load_state_dict(state[name])

    def _terms(self, views: Views, step: int) -> dict[str, Tensor]:
        settings, device, count = self.config.teacher, self.student.device, len(views.dimming)
        has_teacher = settings.enabled and (self.pretrained or step >= self.burn_in)
        pixels = torch.from_numpy(views.crops).to(device)
        with fastest_precision(device, self.config.mixed_precision):
            output = self._forward(pixels)
            taught = self.teacher(pixels if settings.cvcm else pixels[:count]) if has_teacher else output
        if not self.pretrained:
            self._track_ceiling(as_sheet(taught[0][:count].detach()), views.weak.sources)
        grids = [Grid(views.strong.shape, level) for level in self.student.levels]
        labelled = [supervision.from_labels(views, grid, unlabelled_is_sky=not self.pretrained) for grid in grids]
        nothing = torch.zeros((), device=self.student.device)
        terms = {"supervised": self._loss(output, labelled), "cvcm": nothing, "teacher_student": nothing}
        if not has_teacher:
            return terms
        ramp = float(np.clip((step - self.burn_in) / (self.burn_in + 1), 0, 1))
        # The labels of a pretrained start teach no sky, so the teacher's sky must count from the first step.
        trust, weight = (settings.trust * ramp, 1.0) if self.pretrained else (settings.trust, ramp)
        in_weak = self._pseudo_labels([maps[:count] for maps in taught])
        spared = self._first_found(pixels[:count], step)
        guided = [[supervision.from_weak_teacher(views, grid, in_weak, trust, settings, spared)] for grid in grids]
        terms["teacher_student"] = weight * self._loss([maps[count:] for maps in output], guided, pseudo=True)
        if settings.cvcm and trust:
            in_strong = self._pseudo_labels([maps[count:] for maps in taught])
            exchanged = [supervision.across_views(views, grid, in_weak, in_strong, settings.tau) for grid in grids]
            terms["cvcm"] = weight * trust * self._loss(output, exchanged, pseudo=True)
        return terms

    def _loss(self, output: list[Tensor], sheets: Sequence[Sequence[Targets]], pseudo: bool = False) -> Tensor:
        """`sheets` holds, for each level, the targets of each view that `output` covers."""
        batches = [Targets.concatenate([as_batch(sheet) for sheet in level]) for level in sheets]
        weigh_rotation = pseudo and self.config.teacher.rotation_weight
        total = torch.zeros((), device=self.student.device)
        for maps, targets in zip(output, batches, strict=True):
            targets.geometry_weight[:] *= self.config.teacher.shape_trust if pseudo else 1
            total = total + detection_loss(maps, targets, self.config.loss, self.ceiling, weigh_rotation)
        if self.config.loss.per_positive:
            return total / max(1, sum(int(np.count_nonzero(targets.geometry_weight)) for targets in batches))
        return total / (self.config.views.labelled_crops + self.config.views.other_crops)

    def _pseudo_labels(self, maps: list[Tensor]) -> Sources:
        found = detections([as_sheet(level) for level in maps], self.teacher.levels, SCORE_FLOOR * self.ceiling**0.5)
        return replace(found, confidence=np.minimum(found.confidence / self.ceiling, 1))

    def _first_found(self, crops: Tensor, step: int) -> Ellipses | None:
        """What a pretrained start detects is never pseudo-sky, or rejections could snowball through the teacher."""
        if self._start is None or step <= self.burn_in:
            return None
        with fastest_precision(crops.device, self.config.mixed_precision):
            found = self._pseudo_labels(self._start(crops))
        return found[found.confidence > self.config.teacher.tau_low]

    def _track_ceiling(self, finest: Tensor, labelled: Ellipses) -> None:
        """Labelled sources are a fair sample of all, so their confidence is that of any (Elkan and Noto's estimate)."""
        confidence = finest[CONFIDENCE].float().sigmoid().cpu().numpy()
        at_labels = labelled.rescaled(1 / self.student.levels[0].stride).values_in(confidence)
        seen = torch.tensor(float(np.quantile(at_labels, 0.75)) if len(labelled) else self.ceiling).to(finest.device)
        if distributed.is_initialized():
            distributed.all_reduce(seen)
            seen /= distributed.get_world_size()
        self.ceiling += 0.1 * (max(seen.item(), 0.01) - self.ceiling)


_STATEFUL = ("student", "teacher", "optimiser")


@torch.no_grad()
def follow(teacher: Network, student: Network, momentum: float) -> None:
    """One step of the exponential moving average."""
    for mine, theirs in zip(teacher.parameters(), student.parameters(), strict=True):
        mine.lerp_(theirs, 1 - momentum)
