"""A second look at frames that resampling has smoothed until their stars are hardly wider than their noise.

The network takes such stars for smeared hot pixels. Dimmed into white noise, they are plain stars to it.
"""

import numpy as np

from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.matching import inside_any
from nova_engine.geometry.moments import surroundings
from nova_engine.geometry.tiles import tiles
from nova_engine.network.base import Network
from nova_engine.network.calibration import SURE
from nova_engine.network.decoding import detections
from nova_engine.network.encoding import cores
from nova_engine.network.inference import scan
from nova_engine.sources import Sources

SMOOTHED = 0.5
"""The scatter between adjacent pixels, over that at twice the distance, under a kernel of 0.7 px."""
BRIGHT, DIMMING = 6.0, 0.4
"""Of the noise's whole scatter: the peak that no noise reaches, and what is left of it beside the white noise."""
TILE, MARGIN, _UNCORRELATED_LAG = 1024, 32, 6


def with_smoothed_stars(network: Network, snr_image: Floats, found: Sources) -> Sources:
    if not 0 < _scatter(snr_image, 1) < SMOOTHED * _scatter(snr_image, 2):
        return found
    noise = max(1.0, _scatter(snr_image, _UNCORRELATED_LAG))
    rng, parts = np.random.default_rng(0), []
    for tile in tiles(snr_image.shape, TILE, MARGIN):
        pixels = tile.cut(snr_image) / np.float32(noise)
        stars = scan(network, DIMMING * pixels + rng.standard_normal(pixels.shape, np.float32), detections, SURE)
        parts.append(tile.own(stars[stars.values_in(pixels) - surroundings(pixels, stars, 3)[0] > BRIGHT]))
    stars = Sources.join(parts)
    # What was sure already keeps its ellipse, which comes from the deeper image.
    stars = stars[~inside_any(found[found.confidence > SURE].grown(1, 1), stars.centres)]
    return Sources.join([found[~inside_any(cores(stars), found.centres)], stars])


def _scatter(image: Floats, lag: int) -> float:
    """Of one pixel, from the mixed differences of four that are `lag` apart. 0 with too few of them."""
    rows, columns = (np.arange(0, side - lag, max(1, side // 128)) for side in image.shape)
    a, b, c, d = (image[np.ix_(rows + up, columns + right)] for up in (0, lag) for right in (0, lag))
    differences = abs(a - b - c + d)
    known = differences[~np.isnan(differences)]
    return float(np.median(known)) / (2 * 0.6745) if known.size > 100 else 0.0
