"""Running the network over an image of any size."""

from collections.abc import Callable, Sequence

from nova_engine.background.arrays import Array
from nova_engine.background.scales import magnified
from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.network.architecture import Level
from nova_engine.network.frozen import FrozenNetwork
from nova_engine.network.graph import Graph
from nova_engine.parallel import in_threads
from nova_engine.progress import Progress, silent
from nova_engine.sources import Sources

# Multiples of the compact network's stride. Pixels beyond the margin sway an output too little to leave a seam.
TILE, GPU_TILE, MARGIN = 1024, 2048, 48

Decode = Callable[[Sequence[Array], Sequence[Level], float], Sources]


def scan(
    network: FrozenNetwork,
    snr_image: Floats,
    decode: Decode,
    floor: float,
    progress: Progress = silent,
    near: Floats | None = None,
    magnify: bool = False,
) -> Sources:
    """Run the network on an image tile by tile: on all of it, or on the tiles `near` some (x, y) points.

    With `magnify`, the network sees each tile at twice its scale. The result is always in the image's own pixels.
    """
    side = GPU_TILE if network.device.startswith("cuda") and network.architecture.backbone == "compact" else TILE
    zoom, levels = 2 if magnify else 1, network.architecture.levels
    needed = [
        tile for tile in tiles(snr_image.shape, side // zoom, MARGIN // zoom) if near is None or tile.is_near(near)
    ]

    def work(tile: Tile) -> Sources:
        pixels = magnified(tile.cut(snr_image)) if magnify else tile.cut(snr_image)
        return tile.own(decode(network.maps(pixels), levels, floor).rescaled(1 / zoom))

    parts = []
    # torch shares out each tile among the cores by itself.
    for part in in_threads(work, needed, 1 if network.uses_torch else None):
        parts.append(part)
        progress(len(parts) / len(needed), "Detecting")
    if len(needed) > 1 and isinstance(network.forward, Graph):
        network.forward.release_memory()
    return Sources.join(parts)
