"""A mosaic of crops as one of the network's levels sees it."""

from dataclasses import dataclass, fields, replace

import numpy as np
from torch import Tensor
from torch.nn import functional

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.footprints import covered
from nova_engine.network.architecture import Level
from nova_engine.network.encoding import CORE_FLOOR
from nova_engine.sources import Sources
from nova_engine.training.targets import Targets, paint_targets


@dataclass(frozen=True)
class Grid:
    """Turns ellipses and images in a mosaic's pixels into maps of one level's cells."""

    mosaic_shape: tuple[int, ...]
    level: Level

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along each axis."""
        return tuple(side // self.level.stride for side in self.mosaic_shape)

    def sample(self, image: Floats) -> Floats:
        """Return the image's pixel at the centre of each cell."""
        step = self.level.stride
        return image[step // 2 :: step, step // 2 :: step]

    def covered(self, ellipses: Ellipses) -> Mask:
        """Return which cells lie inside any of the ellipses."""
        if self.level.stride > 1:  # Each still holds the cells that a core would.
            ellipses = ellipses.rescaled(1 / self.level.stride).grown(1, CORE_FLOOR)
        return covered(ellipses, self.shape)

    def paint(self, sources: Sources, background_weight: Floats | float) -> Targets:
        """Make the targets for those of the sources whose size this level answers for."""
        own = sources[(sources.a >= self.level.smallest) & (sources.a < self.level.largest)]
        return paint_targets(
            own.rescaled(1 / self.level.stride), self.shape, background_weight, confidences=own.confidence
        )


def as_batch(targets: Targets) -> Targets:
    """Cut the targets of a mosaic into those of its crops."""

    def crops(mosaic: Floats) -> Floats:
        side = mosaic.shape[-1]
        parts = mosaic.reshape(*mosaic.shape[:-2], -1, 2 * side, side)[..., :side, :]
        return np.ascontiguousarray(np.moveaxis(parts, -3, 0))

    return replace(targets, **{field.name: crops(getattr(targets, field.name)) for field in fields(targets)})


def as_mosaic(output: Tensor) -> Tensor:
    """Join the network's (crops, channels, side, side) into one map, with no confidence in the gaps."""
    return functional.pad(output, (0, 0, 0, output.shape[2]), value=-30).transpose(0, 1).flatten(1, 2)
