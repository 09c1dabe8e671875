"""Finding the sources of a frame, at every scale."""

from dataclasses import replace

import numpy as np

from nova_engine.detection.bright import rescore_glaring
from nova_engine.detection.confusion import magnify_confused_parts
from nova_engine.detection.extended import GIANT_SIGMA, giants_among, with_giants
from nova_engine.detection.refinement import LARGEST_RATIO, refine
from nova_engine.detection.resampling import with_smoothed_stars
from nova_engine.exposure import Exposure
from nova_engine.network.calibration import star_size
from nova_engine.network.decoding import detections
from nova_engine.network.devices import arrays_for
from nova_engine.network.inference import scan
from nova_engine.network.model import Model
from nova_engine.progress import Progress, silent, stage
from nova_engine.sources import Sources

SCORE_FLOOR = 0.03
"""Nothing that is scored lower is listed, or is a pseudo-label."""
WIDE_SEEING = (2.8, 5.0)
"""A star's sigma, in pixels. Beyond this range, halving lost more than it gained in simulations."""


def find_sources(model: Model, image: Exposure, progress: Progress = silent, scale: float | None = None) -> Sources:
    """Every detection above the floor, best first."""
    network = model.network
    on_device = image.snr_image_in(arrays_for(network.device))
    snr_image = image.snr_image
    floor = SCORE_FLOOR * min(1, 2 * model.threshold)  # Training on sparse labels can leave every score low.
    found = scan(network, on_device, detections, floor, stage(progress, 0, 0.9))
    if model.scales and model.scales.widest and has_wide_seeing(found):
        found = scan(network, image.halved, detections, floor).rescaled(2)
    if model.pretrained:
        found = magnify_confused_parts(network, snr_image, found, floor)
        found = with_smoothed_stars(network, snr_image, found)
        found = refine(rescore_glaring(network, snr_image, found, floor), snr_image)
    found = model.calibration.apply(found, snr_image) if model.calibration else replace(found, score=found.confidence)
    for giants in find_giants(model, image):
        found = with_giants(found, giants, image)
    found = found[found.score > floor]
    return found[np.argsort(-found.score, kind="stable")]


def has_wide_seeing(found: Sources) -> bool:
    """Whether stars are so wide that the network, which sees few of them at once, does better at half the scale."""
    return WIDE_SEEING[0] < (star_size(found) or 0) < WIDE_SEEING[1]


def find_giants(model: Model, image: Exposure) -> list[Sources]:
    """For each binning, finest first, the sources that are wide even there, in the frame's own pixels."""
    giants = []
    for factor, binned in image.binned.items() if model.pretrained else ():
        found = refine(scan(model.network, binned, detections, SCORE_FLOOR), binned, GIANT_SIGMA / LARGEST_RATIO)
        giants.append(giants_among(found, binned).rescaled(factor))
    return giants
