"""Running the network over an image of any size."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from nova_engine.detector.devices import fastest_precision
from nova_engine.detector.network import Level, Network
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.tiles import tiles
from nova_engine.progress import Progress, silent

# Multiples of the compact network's stride. Pixels beyond the margin sway an output too little to leave a seam.
TILE, MARGIN = 768, 80

Decode = Callable[[Sequence[Tensor], Sequence[Level], float], Ellipses]


def scan(
    network: Network,
    significance: Floats,
    decode: Decode,
    floor: float,
    progress: Progress = silent,
    near: Floats | None = None,
) -> Ellipses:
    """Decode an image tile by tile: all of it, or the tiles `near` some (x, y) points."""
    needed = [tile for tile in tiles(significance.shape, TILE, MARGIN) if near is None or tile.is_near(near)]
    parts = []
    for done, tile in enumerate(needed, 1):
        parts.append(tile.own(decode(_forward(network, tile.cut(significance)), network.levels, floor)))
        progress(done / len(needed), "Detecting")
    return Ellipses.join(parts)


@torch.inference_mode()
def _forward(network: Network, tile: Floats) -> list[Tensor]:
    padded = np.pad(tile, [(0, -side % network.multiple) for side in tile.shape], constant_values=np.nan)
    with fastest_precision(network.device):
        maps = network(torch.from_numpy(padded)[None].to(network.device))
    return [output[0] for output in maps]
