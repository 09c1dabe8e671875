"""A second look, as in a shorter exposure, at peaks far brighter than most that the network has learned from."""

from dataclasses import replace

import numpy as np

from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.matching import pair_up
from nova_engine.geometry.windows import Window
from nova_engine.network.base import Network
from nova_engine.network.calibration import SURE
from nova_engine.network.decoding import detections
from nova_engine.network.encoding import cores
from nova_engine.network.inference import scan
from nova_engine.sources import Sources

GLARING, DIMMED = 10_000.0, 1000.0
"""Peaks, in sigmas."""
SIDE = 96


def rescore_glaring(network: Network, snr_image: Floats, found: Sources, floor: float) -> Sources:
    peaks, score = found.values_in(snr_image), found.confidence.copy()
    for row in np.flatnonzero((peaks > GLARING) & (score < SURE)):
        window = Window(round(found.x[row]) - SIDE // 2, round(found.y[row]) - SIDE // 2, SIDE)
        noise = np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32)
        again = scan(network, window.pixels(snr_image) * np.float32(DIMMED / peaks[row]) + noise, detections, floor)
        [same] = pair_up(cores(again), found.centres[[row]] - (window.left, window.bottom))
        if same >= 0:
            score[row] = again.confidence[same]
    return replace(found, confidence=score)
