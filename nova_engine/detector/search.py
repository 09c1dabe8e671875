"""Finding the sources of a frame, at every scale."""

import numpy as np

from nova_engine.detector.calibration import star_size
from nova_engine.detector.confusion import magnify_confused_parts
from nova_engine.detector.decoding import detections
from nova_engine.detector.devices import arrays_for
from nova_engine.detector.giants import GIANT_SIGMA, giants_among, with_giants
from nova_engine.detector.glare import rescore_glaring
from nova_engine.detector.inference import scan
from nova_engine.detector.model import Model
from nova_engine.detector.refinement import LARGEST_RATIO, refine
from nova_engine.detector.resampling import with_smoothed_stars
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.imaging.scales import Pyramid
from nova_engine.progress import Progress, silent, stage

SCORE_FLOOR = 0.03
"""Nothing that is scored lower is listed, or is a pseudo-label."""
WIDE_SEEING = (2.8, 5.0)
"""A star's sigma, in pixels. Beyond this range, halving lost more than it gained in simulations."""


def find_sources(model: Model, image: Pyramid, progress: Progress = silent) -> Ellipses:
    """Every detection above the floor, best first."""
    network = model.network
    on_device = image.significance_in(arrays_for(network.device))
    significance = image.significance
    floor = SCORE_FLOOR * min(1, 2 * model.threshold)  # Training on sparse labels can leave every score low.
    found = scan(network, on_device, detections, floor, stage(progress, 0, 0.9))
    if model.halves and has_wide_seeing(found):
        found = scan(network, image.halved, detections, floor).rescaled(2)
    if model.pretrained:
        found = magnify_confused_parts(network, significance, found, floor)
        found = with_smoothed_stars(network, significance, found)
        found = refine(rescore_glaring(network, significance, found, floor), significance)
    if model.calibration:
        found = model.calibration.apply(found, significance)
    for giants in find_giants(model, image):
        found = with_giants(found, giants, image)
    found = found[found.score > floor]
    return found[np.argsort(-found.score, kind="stable")]


def has_wide_seeing(found: Ellipses) -> bool:
    """Whether stars are so wide that the network, which sees few of them at once, does better at half the scale."""
    return WIDE_SEEING[0] < (star_size(found) or 0) < WIDE_SEEING[1]


def find_giants(model: Model, image: Pyramid) -> list[Ellipses]:
    """For each binning, finest first, the sources that are wide even there, in the frame's own pixels."""
    giants = []
    for factor, binned in image.binned.items() if model.pretrained else ():
        found = refine(scan(model.network, binned, detections, SCORE_FLOOR), binned, GIANT_SIGMA / LARGEST_RATIO)
        giants.append(giants_among(found, binned).rescaled(factor))
    return giants
