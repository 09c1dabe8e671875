"""Merging a click's proposals: summing their staircases, and trimming the marginals (steps 1, 2 and 4)."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from nova_engine.geometry.ellipses import Ellipses, Integers
from nova_engine.sources import Sources

INNER_STEP = 0.8
"""The height of the paper's staircase between its centre and three quarters of the radius."""
# Each click has its own grid, scaled to its proposals: the paper's 2 px cells are wider than a star.
_CELLS = 33


@dataclass(frozen=True)
class Parameters:
    """The three parameters of Sparse Generation."""

    outer_step: float = 0.4
    """The staircase's height in the last quarter of the radius."""
    trim: float = 0.1
    """R: the share of the mass that f cuts from each end of a marginal."""
    fallback: float = 1.0
    """The multiple of the average size that a click with no proposal gets."""


DEFAULTS = Parameters()


def staircase(radius: Tensor, outer_step: float) -> Tensor:
    """Return the height, which is 1 at the centre and steps down twice on the way to the outline."""
    return (
        (1 - INNER_STEP) * (radius <= 0.1) + (INNER_STEP - outer_step) * (radius <= 0.75) + outer_step * (radius <= 1)
    )


def merge_proposals(
    proposals: Sources, group: Integers, parameters: Parameters = DEFAULTS, device: str = "cpu"
) -> Ellipses:
    """Return one ellipse for each group. `group` is sorted, and counts up from 0 with no gaps."""
    return _trimmed_extent(proposals, group, parameters, device).grown(1 / _trimmed_unit_circle())


def _trimmed_extent(proposals: Sources, group: Integers, parameters: Parameters, device: str) -> Ellipses:
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    centres = proposals.x + 1j * proposals.y
    middle = np.add.reduceat(centres * proposals.confidence, starts) / np.add.reduceat(proposals.confidence, starts)
    extent = np.maximum.reduceat(abs(centres - middle[group]) + proposals.a, starts)
    # From here on, in units of each group's own grid, which runs from -1 to 1.
    offset, unit = (centres - middle[group]) / extent[group], extent[group]
    columns = offset.real, offset.imag, proposals.a / unit, proposals.b / unit, proposals.theta, proposals.confidence
    x, y, a, b, theta, score = torch.tensor(np.array(columns), dtype=torch.float32, device=device)[..., None]
    axis = torch.linspace(-1, 1, _CELLS, device=device)
    cell_x, cell_y = axis.repeat(_CELLS), axis.repeat_interleave(_CELLS)
    u, v = _turned(cell_x - x, cell_y - y, theta)
    stairs = staircase(torch.hypot(u / a, v / b), parameters.outer_step) * score
    mass = stairs.new_full((len(starts), _CELLS**2), 1e-12).index_add_(0, torch.tensor(group, device=device), stairs)
    mass /= mass.sum(1, keepdim=True)

    centre_x, centre_y = mass @ cell_x, mass @ cell_y
    dx, dy = cell_x - centre_x[:, None], cell_y - centre_y[:, None]
    angle = torch.atan2((mass * 2 * dx * dy).sum(1), (mass * (dx**2 - dy**2)).sum(1)) / 2
    widths = [_half_width(along, mass, parameters.trim) for along in _turned(dx, dy, angle[:, None])]
    found = torch.stack([centre_x, centre_y, *widths]).cpu().numpy() * extent
    return Ellipses.of(found[0] + middle.real, found[1] + middle.imag, found[2], found[3], angle.cpu().numpy())


def _turned(dx: Tensor, dy: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return dx * angle.cos() + dy * angle.sin(), dy * angle.cos() - dx * angle.sin()


def _half_width(position: Tensor, mass: Tensor, trim: float) -> Tensor:
    """Return half of what is left of a marginal when `trim` of its mass is cut from each end (function f)."""
    # A cell is a square, not a point: spreading it keeps the marginal smooth when the grid lines up with the axis.
    spread = (torch.arange(position.shape[1], device=position.device) * 0.618 % 1 - 0.5) * 2 / (_CELLS - 1)
    position, order = (position + spread).sort(1)
    shares = position.new_tensor([trim, 1 - trim]).repeat(len(mass), 1)
    ends = torch.searchsorted(mass.gather(1, order).cumsum(1), shares).clamp(max=position.shape[1] - 1)
    return position.gather(1, ends).diff(dim=1)[:, 0] / 2


@cache
def _trimmed_unit_circle() -> float:
    """Return how much the default trimming shrinks a lone proposal, which should come back as it is."""
    return float(_trimmed_extent(Sources.at(Ellipses.of(0, 0), confidence=1), np.array([0]), DEFAULTS, "cpu").size[0])
