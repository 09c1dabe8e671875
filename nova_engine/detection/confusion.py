"""A second, closer look at star fields so dense that neighbours fall in adjacent pixels, where peaks would merge."""

import numpy as np

from nova_engine.background.scales import magnified
from nova_engine.geometry.density import Density
from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.geometry.tiles import tiles
from nova_engine.network.base import Network
from nova_engine.network.decoding import detections
from nova_engine.network.inference import scan
from nova_engine.sources import Sources

CONFUSED = 0.02
"""Detections to a pixel, above which magnifying finds more than it loses."""
CELL, TILE, MARGIN = 32, 320, 32


def magnify_confused_parts(network: Network, snr_image: Floats, found: Sources, floor: float) -> Sources:
    """`found`, with those in confused parts replaced by what the network finds there at twice the scale."""
    density = Density.of(found[found.confidence > 0.5].centres, snr_image.shape, CELL)

    def is_confused(ellipses: Sources) -> Mask:
        return density.at(ellipses.centres) > CONFUSED

    confused = found[is_confused(found)]
    parts = [found[~is_confused(found)]]
    for tile in tiles(snr_image.shape, TILE, MARGIN) if len(confused) else ():
        if np.any(tile.holds(confused)):
            closer = tile.own(scan(network, magnified(tile.cut(snr_image)), detections, floor).rescaled(0.5))
            parts.append(closer[is_confused(closer)])
    return Sources.join(parts)
