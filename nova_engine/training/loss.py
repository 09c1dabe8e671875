"""The detection loss (Nova Teacher, Eq. 10 and 14), which labels and pseudo-labels share."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from nova_engine.geometry.ellipses import Floats, Integers
from nova_engine.geometry.overlap import polygon_iou
from nova_engine.network.encoding import CENTRALITY, CONFIDENCE, CORE_FLOOR, CORE_SIGMAS, GEOMETRY
from nova_engine.training.config import LossSettings
from nova_engine.training.targets import Targets

CENTRALITY_WEIGHT, OVERLAP_WEIGHT = 3.0, 5.0
"""These balance the confidence term, which has several pixels for each source."""
GEOMETRY_WEIGHTS = (5.0, 5.0, 10.0, 20.0, 20.0)
"""One for each geometry channel. With much less, elongation is never learned."""
FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 2.0
"""The values of FCOS, on which the paper builds."""
ROTATION_GAIN = 50.0
"""From the configuration that the paper's authors published."""
_PLAIN = LossSettings()


def detection_loss(
    output: Tensor,
    targets: Targets,
    settings: LossSettings = _PLAIN,
    label_frequency: float = 1.0,
    weigh_rotation: bool = False,
) -> Tensor:
    """Return the sum of the classification, centrality and regression losses over a batch at one level.

    `label_frequency` is the confidence that the network gives a clear source.
    """

    def tensor(values: Floats | Integers) -> Tensor:
        return torch.from_numpy(values).to(output.device)

    output = output.float()
    image, y, x = np.nonzero(targets.geometry_weight)
    cells = tuple(map(tensor, (image, y, x)))
    in_cores = output[cells[0], :, cells[1], cells[2]]
    geometry = tensor(targets.geometry[image, :, y, x])
    weight = tensor(targets.geometry_weight[image, y, x])
    confidence_weight = tensor(targets.confidence_weight)
    if weigh_rotation:
        turned = rotation_weight(in_cores[:, GEOMETRY].detach(), geometry)
        weight = weight * turned
        confidence_weight = confidence_weight.index_put(cells, confidence_weight[cells] * turned)
    if settings.classification == "focal":
        loss = (focal_loss(output[:, CONFIDENCE], tensor(targets.confidence)) * confidence_weight).sum()
    else:  # This loss keeps the confidence a probability.
        loss = cross_entropy(output[:, CONFIDENCE], tensor(targets.confidence), confidence_weight, reduction="sum")
    loss = settings.confidence_weight * loss
    if settings.centrality:
        centrality = tensor(targets.centrality[image, y, x])
        loss = loss + CENTRALITY_WEIGHT * cross_entropy(in_cores[:, CENTRALITY], centrality, weight, reduction="sum")
    if settings.regression == "overlap":
        return loss + OVERLAP_WEIGHT * (overlap_loss(in_cores[:, GEOMETRY], geometry) * weight).sum()
    error = (in_cores[:, GEOMETRY] - geometry).abs() @ output.new_tensor(GEOMETRY_WEIGHTS)
    # The shape of a source that cannot be seen is noise, which would drown what the visible ones teach.
    noticed = in_cores[:, CONFIDENCE].detach().sigmoid().div(label_frequency).clamp(max=1) ** 2
    return loss + (error * weight * noticed).sum()


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return each cell's focal loss. The distance to the target stands for 1 - p, so that targets can be soft."""
    balance = FOCAL_ALPHA * targets + (1 - FOCAL_ALPHA) * (1 - targets)
    return (
        balance * (logits.sigmoid() - targets).abs() ** FOCAL_GAMMA * cross_entropy(logits, targets, reduction="none")
    )


def overlap_loss(geometry: Tensor, target: Tensor) -> Tensor:
    """Return -log(IoU) for rows of geometry channels. A small L1 term draws together ellipses that do not touch."""
    overlap = polygon_iou(_outlines(geometry), _outlines(target))
    return -overlap.clamp(min=1e-3).log() + 0.1 * (geometry - target).abs().sum(1)


def _outlines(geometry: Tensor, sides: int = 12) -> Tensor:
    """Decode rows of geometry channels into polygons round the cell's centre, differentiably.

    No angle is computed, so the gradient is smooth through round sources.
    """
    dx, dy, log_size, cos, sin = geometry.T[..., None]
    size = log_size.clamp(-4, 5).exp()
    stretch = (cos**2 + sin**2 + 1e-8).sqrt()
    turn = torch.arange(sides, device=geometry.device) * (2 * math.pi / sides)
    u, v, along, across = turn.cos(), turn.sin(), stretch.cosh(), stretch.sinh() / stretch
    core = [(CORE_SIGMAS * size * axis) ** 2 + CORE_FLOOR**2 for axis in (stretch.exp(), (-stretch).exp())]
    radius = (core[0] * core[1]) ** 0.25
    x = along * u + across * (cos * u + sin * v)
    y = along * v + across * (sin * u - cos * v)
    return torch.stack([dx * radius + size * x, dy * radius + size * y], -1)


def rotation_weight(geometry: Tensor, target: Tensor) -> Tensor:
    """Return mu of Eq. 10, which rises from 1 to 2 as the student and the teacher disagree about the angle."""
    ours, theirs = (torch.atan2(rows[:, 4], rows[:, 3]) / 2 for rows in (geometry, target))
    difference = ((ours - theirs + math.pi / 2) % math.pi - math.pi / 2).abs()
    return 1 + (ROTATION_GAIN * difference / math.pi).clamp(max=1)
