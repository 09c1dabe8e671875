"""Running the network over a frame of any size."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from nova_engine.detector import decoding
from nova_engine.detector.devices import fastest_precision
from nova_engine.detector.network import Network
from nova_engine.detector.refinement import refine
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.tiles import tiles
from nova_engine.progress import Progress, silent

# Multiples of the network's stride. Pixels beyond the margin sway an output too little to leave a seam.
TILE, MARGIN = 768, 80


def scan(
    network: Network,
    significance: Floats,
    decode: Callable[[Tensor], Ellipses],
    progress: Progress = silent,
    near: Floats | None = None,
) -> Ellipses:
    """Decode the frame tile by tile: all of it, or the tiles `near` some (x, y) points."""
    needed = [tile for tile in tiles(significance.shape, TILE, MARGIN) if near is None or tile.is_near(near)]
    parts = []
    for done, tile in enumerate(needed, 1):
        parts.append(tile.own(decode(_forward(network, tile.cut(significance)))))
        progress(done / len(needed), "Detecting")
    return Ellipses.join(parts)


def find_sources(network: Network, significance: Floats, floor: float, progress: Progress = silent) -> Ellipses:
    """Every detection scored above `floor`, best first."""
    found = scan(network, significance, lambda output: decoding.detections(output, floor), progress)
    return refine(found[np.argsort(-found.score, kind="stable")], significance)


@torch.inference_mode()
def _forward(network: Network, tile: Floats) -> Tensor:
    height, width = tile.shape
    padded = np.pad(tile, ((0, -height % network.stride), (0, -width % network.stride)), constant_values=np.nan)
    with fastest_precision(network.device):
        output: Tensor = network(torch.from_numpy(padded)[None].to(network.device))
    return output[0, :, :height, :width]
