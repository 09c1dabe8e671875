"""Finding the sources of a frame: the network proposes them at each scale, and a fit of the scene tests them."""

from dataclasses import replace
from functools import partial

import numpy as np

from nova_engine.detection.blocks import in_blocks
from nova_engine.detection.deblending import deblend
from nova_engine.detection.evidence import Evidence, network_evidence, population_evidence
from nova_engine.detection.extended import find_extended, with_extended
from nova_engine.detection.refinement import refine
from nova_engine.detection.scales import MAGNIFIED, main_scale, snr_image_at
from nova_engine.detection.scoring import scores
from nova_engine.detection.trails import on_trails
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats
from nova_engine.network.calibration import Calibration
from nova_engine.network.decoding import detections
from nova_engine.network.devices import arrays_for
from nova_engine.network.inference import Decode, scan
from nova_engine.network.model import Model
from nova_engine.progress import Progress, silent, stage
from nova_engine.sources import NO_ID, Sources

SCORE_FLOOR = 0.03
"""Nothing that is scored lower is listed, or becomes a pseudo-label."""


def find_sources(model: Model, exposure: Exposure, progress: Progress = silent, scale: float | None = None) -> Sources:
    """Return every detection above the floor, best first.

    `scale` replaces the main scale, so that a cutout can be searched as its whole frame would be.
    """
    floor = SCORE_FLOOR * min(1, 2 * model.threshold)  # Training on sparse labels can leave every score low.
    found = propose(model, exposure, floor, stage(progress, 0, 0.7), scale)
    found = replace(found, score=found.confidence)
    if model.calibration:
        progress(0.7, "Fitting the detections")
        found = in_blocks(partial(_scored, model.calibration), exposure, found)
    found = found[(found.score > floor) & (model.clumps | (found.parent == NO_ID))]
    if model.pretrained:
        found = found[~on_trails(found, exposure.snr_image)]
    height, width = exposure.pixels.shape  # The fit can move a centre just off the frame, where no label could go.
    found = replace(found, x=found.x.clip(-0.49, width - 0.51), y=found.y.clip(-0.49, height - 0.51))
    return found[np.argsort(-found.score, kind="stable")]


def propose(
    model: Model, exposure: Exposure, floor: float, progress: Progress = silent, scale: float | None = None
) -> Sources:
    """Return the network's detections at all scales, numbered, and with the parents of clumps named."""
    exposure.measure_sky_in(arrays_for(model.network.device))  # The sky is measured where the network runs.
    scale = scale or main_scale(model, exposure)
    found = scan_at(model, exposure, scale, detections, floor, progress)
    found = replace(found, id=np.arange(1, len(found) + 1))
    if model.pretrained:
        found = refine(found, exposure.snr_image)
    for extended in find_extended(model, exposure, scale):
        found = with_extended(found, extended, exposure)
    return found


def gather_evidence(exposure: Exposure, found: Sources, fit: bool) -> tuple[Sources, Evidence]:
    """Return the sources and the evidence for each. With `fit`, they include those that the scene fit adds."""
    found, evidence = deblend(exposure, found) if fit else (found, Evidence(len(found)))
    evidence.record(slice(None), network_evidence(exposure, found) | population_evidence(evidence))
    return found, evidence


def _scored(calibration: Calibration, exposure: Exposure, proposed: Sources) -> Sources:
    found, evidence = gather_evidence(exposure, proposed, calibration.needs_fit)
    return replace(found, score=scores(calibration, found, evidence, exposure.snr_image))


def scan_at(
    model: Model,
    exposure: Exposure,
    scale: float,
    decode: Decode,
    floor: float,
    progress: Progress = silent,
    near: Floats | None = None,
) -> Sources:
    """Run the network at one scale. The points `near` which it runs, and the result, are in the frame's pixels."""
    binning = min(scale, 1)
    near = None if near is None else (near + 0.5) * binning - 0.5
    image = snr_image_at(exposure, binning)  # A magnified frame is too large to hold, so `scan` magnifies each tile.
    return scan(model.network, image, decode, floor, progress, near, scale == MAGNIFIED).rescaled(1 / binning)


def notices(model: Model, exposure: Exposure) -> tuple[str, ...]:
    """Return what the user should know about how the search is adapted to this frame."""
    if (scale := main_scale(model, exposure)) == 1:
        return ()
    stars = f"The stars are {exposure.psf.fwhm:.1f} px wide"
    if scale == MAGNIFIED:
        is_narrow = model.scales and exposure.psf.star.b[0] < model.scales.narrowest
        cause = f"{stars}, which is undersampled" if is_narrow else "The stars are very crowded"
        return (f"{cause}, so the frame is searched at twice its scale.",)
    return (f"{stars}, so the frame is searched binned by {1 / scale:.0f}. All measurements use its own pixels.",)
