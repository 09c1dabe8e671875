"""Ellipses as the dense maps that the network is taught."""

from dataclasses import dataclass, fields

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.footprints import footprints
from nova_engine.geometry.windows import Window
from nova_engine.network.encoding import cores, encode

BACKGROUND_SNR, SOURCE_SNR = 2.5, 4.5
"""Between these S/N a source is too faint to be asked for, so it is taught neither as a source nor as sky."""


@dataclass(frozen=True)
class Targets:
    """The output that is wanted at each pixel, with its weight in the loss. A weight of zero teaches nothing."""

    confidence: Floats
    confidence_weight: Floats
    centrality: Floats
    geometry: Floats
    """Has the shape (..., channels, height, width), with the channels that `encoding.encode` defines."""
    geometry_weight: Floats
    """Also weighs the centrality. It sums to a source's emphasis over its core."""

    def cut(self, window: Window) -> Targets:
        """Return the part of one image's targets inside a window, which must lie wholly on the image."""
        dx, dy, size, cos, sin = window.view(self.geometry)
        if window.turn & 1:
            dx, sin = -dx, -sin
        if window.turn & 2:
            dy, sin = -dy, -sin
        if window.turn & 4:
            dx, dy, cos = dy, dx, -cos
        maps = {field.name: window.view(getattr(self, field.name)) for field in fields(self)}
        return Targets(**maps | {"geometry": np.array([dx, dy, size, cos, sin])})

    @classmethod
    def stack(cls, batch: list[Targets]) -> Targets:
        """Make a batch from the targets of single images."""
        return cls(*(np.stack([getattr(targets, field.name) for targets in batch]) for field in fields(cls)))

    @classmethod
    def concatenate(cls, batches: list[Targets]) -> Targets:
        """Join batches into one."""
        return cls(*(np.concatenate([getattr(targets, field.name) for targets in batches]) for field in fields(cls)))


def paint_targets(
    sources: Ellipses,
    shape: tuple[int, ...],
    background_weight: Floats | float,
    emphasis: Floats | float = 1.0,
    confidences: Floats | float = 1.0,
) -> Targets:
    """Paint each source's core with its value in `confidences`. Every other pixel is background, of the given weight.

    `emphasis` is how much each source's geometry counts.
    """
    own = footprints(cores(sources), shape).exclusive()
    at = (own.y, own.x)
    confidence, weight, centrality, geometry_weight = np.zeros((4, *shape), np.float32)
    weight[:] = background_weight
    confidence[at], weight[at] = np.broadcast_to(confidences, len(sources))[own.row], 1
    # Eq. 13, with the distances to the sides of the core's rotated box.
    u, v = abs(own.u), abs(own.v)
    centrality[at] = np.sqrt((1 - u) / (1 + u) * (1 - v) / (1 + v))
    share = centrality[at] + 0.1
    geometry_weight[at] = share * own.each(emphasis / own.sums(share).clip(0.1))
    values = encode(sources[own.row], own.x, own.y)
    geometry = np.zeros((len(values), *shape), np.float32)
    geometry[:, own.y, own.x] = values
    return Targets(confidence, weight, centrality, geometry, geometry_weight)
