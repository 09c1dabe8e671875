"""Running the network over an image of any size."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from nova_engine.background.arrays import Array
from nova_engine.background.scales import magnified
from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.network.base import Level, Network
from nova_engine.network.devices import fastest_precision
from nova_engine.parallel import in_threads, thread_count
from nova_engine.progress import Progress, silent
from nova_engine.sources import Sources

# Multiples of the compact network's stride. Pixels beyond the margin sway an output too little to leave a seam.
TILE, GPU_TILE, MARGIN = 1024, 2048, 48

Decode = Callable[[Sequence[Tensor], Sequence[Level], float], Sources]


def scan(
    network: Network,
    snr_image: Array,
    decode: Decode,
    floor: float,
    progress: Progress = silent,
    near: Floats | None = None,
    magnify: bool = False,
) -> Sources:
    """Run the network on an image tile by tile: on all of it, or on the tiles `near` some (x, y) points.

    With `magnify`, the network sees each tile at twice its scale. The result is always in the image's own pixels.
    """
    side = GPU_TILE if network.device.type == "cuda" and network.architecture.backbone == "compact" else TILE
    zoom = 2 if magnify else 1
    needed = [
        tile for tile in tiles(snr_image.shape, side // zoom, MARGIN // zoom) if near is None or tile.is_near(near)
    ]
    cores = torch.get_num_threads()
    threads = min(cores, thread_count(len(needed))) if network.device.type == "cpu" else 1

    def work(tile: Tile) -> Sources:
        # Whole tiles share out better than the network's many small steps, and one can decode while another computes.
        # A team of threads on every core would stall at each of those steps if one core were busy with something else.
        torch.set_num_threads(max(1, (cores - 1) // threads))
        pixels = magnified(tile.cut(snr_image)) if magnify else tile.cut(snr_image)
        return tile.own(decode(_forward(network, pixels), network.levels, floor).rescaled(1 / zoom))

    parts = []
    try:
        for part in in_threads(work, needed, threads):
            parts.append(part)
            progress(len(parts) / len(needed), "Detecting")
    finally:
        torch.set_num_threads(cores)
    return Sources.join(parts)


@torch.inference_mode()
def _forward(network: Network, tile: Array) -> list[Tensor]:
    rows, columns = (-side % network.multiple for side in tile.shape)
    padded = functional.pad(torch.as_tensor(tile, device=network.device), (0, columns, 0, rows), value=torch.nan)
    with fastest_precision(network.device):
        maps = network(padded[None])
    return [output[0] for output in maps]
