"""A sheet of crops as one of the network's levels sees it."""

from dataclasses import dataclass, fields, replace

import numpy as np
from torch import Tensor
from torch.nn import functional

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.footprints import covered
from nova_engine.network.base import Level
from nova_engine.network.encoding import CORE_FLOOR
from nova_engine.sources import Sources
from nova_engine.training.targets import Targets, paint_targets


@dataclass(frozen=True)
class Grid:
    """Takes ellipses and images in the sheet's pixels, and gives maps of the level's cells."""

    sheet_shape: tuple[int, ...]
    level: Level

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(side // self.level.stride for side in self.sheet_shape)

    def sample(self, image: Floats) -> Floats:
        step = self.level.stride
        return image[step // 2 :: step, step // 2 :: step]

    def covered(self, ellipses: Ellipses) -> Mask:
        if self.level.stride > 1:  # Each still holds the cells that a core would.
            ellipses = ellipses.rescaled(1 / self.level.stride).grown(1, CORE_FLOOR)
        return covered(ellipses, self.shape)

    def paint(self, sources: Sources, background_weight: Floats | float) -> Targets:
        own = sources[(sources.a >= self.level.smallest) & (sources.a < self.level.largest)]
        return paint_targets(
            own.rescaled(1 / self.level.stride), self.shape, background_weight, confidences=own.confidence
        )


def as_batch(targets: Targets) -> Targets:
    """The targets of a sheet, as those of its crops."""

    def crops(sheet: Floats) -> Floats:
        side = sheet.shape[-1]
        parts = sheet.reshape(*sheet.shape[:-2], -1, 2 * side, side)[..., :side, :]
        return np.ascontiguousarray(np.moveaxis(parts, -3, 0))

    return replace(targets, **{field.name: crops(getattr(targets, field.name)) for field in fields(targets)})


def as_sheet(output: Tensor) -> Tensor:
    """The network's (crops, channels, side, side) as one map, with no confidence in the gaps."""
    return functional.pad(output, (0, 0, 0, output.shape[2]), value=-30).transpose(0, 1).flatten(1, 2)
