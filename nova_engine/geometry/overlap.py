"""Intersection over union of convex shapes. It is in torch, so that the loss and the evaluation share it."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from nova_engine.geometry.ellipses import Ellipses, Floats

Shape = Literal["ellipse", "box"]
ELLIPSE_SIDES = 48
_PAIRS_AT_ONCE = 1000


def polygon_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the differentiable IoU of pairs of convex, anticlockwise polygons of shape (pairs, vertices, xy)."""
    origin = second.mean(1, keepdim=True).detach()
    # Sides that coincide would count twice, or not at all.
    first = first - origin
    second = (second - origin) * (1 + torch.finfo(second.dtype).eps ** 0.5)
    shared = _swept_inside(first, second) + _swept_inside(second, first)
    return shared / (_area(first) + _area(second) - shared)


def iou(first: Ellipses, second: Ellipses, shape: Shape = "ellipse") -> Floats:
    """Return the IoU row by row, of the ellipses themselves or of the rotated boxes round them."""
    parts = [np.empty(0)]
    for start in range(0, len(first), _PAIRS_AT_ONCE):
        rows = slice(start, start + _PAIRS_AT_ONCE)
        parts.append(polygon_iou(_polygons(first[rows], shape), _polygons(second[rows], shape)).numpy())
    return np.concatenate(parts)


def _polygons(ellipses: Ellipses, shape: Shape) -> Tensor:
    return torch.from_numpy(ellipses.boxes() if shape == "box" else ellipses.outlines(ELLIPSE_SIDES)[:, :-1])


def _cross(first: Tensor, second: Tensor) -> Tensor:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def _area(polygons: Tensor) -> Tensor:
    return _cross(polygons, polygons.roll(-1, 1)).sum(1) / 2


def _swept_inside(polygons: Tensor, others: Tensor) -> Tensor:
    """Integrate by Green's theorem along the part of each side that lies inside the other polygon."""
    sides = polygons.roll(-1, 1) - polygons
    walls = (others.roll(-1, 1) - others)[:, None]
    depth = _cross(walls, polygons[:, :, None] - others[:, None])
    approach = _cross(walls, sides[:, :, None])
    approach = torch.where(approach.abs() < 1e-12, 1e-12, approach)
    crossing = -depth / approach
    enters = torch.where(approach > 0, crossing, 0).amax(2).clamp(min=0)
    leaves = torch.where(approach < 0, crossing, 1).amin(2).clamp(max=1)
    return ((leaves - enters).clamp(min=0) * _cross(polygons, sides)).sum(1) / 2
