"""From the evidence for each detection to its score, within limits that keep the calibration from overreaching."""

import numpy as np
from scipy import special

from nova_engine.detection.deblending import GOOD_CHI2
from nova_engine.detection.evidence import Evidence
from nova_engine.detection.unexplained import LEAST_SCORE, UNEXPLAINED_SNR
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
from nova_engine.network.calibration import Calibration
from nova_engine.sources import Sources

MOST_RAISED = 100.0
"""The fit raises the network's odds by this factor at most, so that what a user has taught it to ignore stays out."""
SURE_BY_FIT = 0.85
"""Above this score, and above the network's confidence, only half of the fit's evidence counts. That evidence takes the
PSF as exact, so the companion that the fit alone finds beside a star is never as sure as a star that both find."""
MOST_LOWERED, CLEAR_SNR, SHARPER_SPREAD = 3.0, 10.0, -0.2
"""A source that the fit needs at this S/N, and that is no sharper than a star, has its odds lowered by this factor at
most. Real bright sources fit the model badly in more ways than any simulation shows."""
BRIGHT_PEAK, BRIGHT_RAISED = 300.0, 30.0
"""A lone, resolved peak of this many sigmas has its odds raised by this factor. The network has seen few of them."""
BRIGHT_GALAXY_SNR, GALAXY_RAISED = 100.0, 4.0
"""An isolated galaxy that fits well at this S/N has its odds raised by this factor. The network doubts its centre."""
CERTAIN_STAR_SNR, CERTAIN_STAR_SCORE = 50.0, 0.95
"""An isolated peak that the frame's own PSF fits well at this S/N scores at least this, whatever the network says."""
_ISOLATED, _VISIBLE_SNR, _FEWEST_STARS = 0.9, 7.0, 5


def scores(calibration: Calibration, found: Sources, evidence: Evidence, snr_image: Floats) -> Floats:
    """Return the probability that each detection is real."""
    probability = calibration.probability(evidence)
    most = special.expit(evidence["blend_odds"] + np.log(MOST_RAISED))
    most = np.minimum(most, np.maximum(found.confidence, (probability + SURE_BY_FIT) / 2))
    is_clear = (evidence["needed_snr"] >= CLEAR_SNR) & (evidence["spread"] > SHARPER_SPREAD)
    least = is_clear * special.expit(evidence["odds"] - np.log(MOST_LOWERED))
    bright = _bright_peaks(found, evidence, snr_image)
    least[bright] = special.expit(evidence["odds"][bright] + np.log(BRIGHT_RAISED))
    is_isolated = evidence["independence"] > _ISOLATED
    is_galaxy = is_isolated & (evidence["is_galaxy"] > 0) & (evidence["wider"] > 0.3)
    is_galaxy &= evidence["misfit"] < np.log(GOOD_CHI2)
    is_galaxy &= evidence["isolated_snr"] > np.arcsinh(BRIGHT_GALAXY_SNR / 3)
    least = np.maximum(least, is_galaxy * special.expit(evidence["odds"] + np.log(GALAXY_RAISED)))
    least = np.maximum(least, LEAST_SCORE * (found.star_snr > UNEXPLAINED_SNR))
    if calibration.defers_to_network:
        most = np.where(is_isolated & (evidence["needed_snr"] > _VISIBLE_SNR), found.confidence, most)
    else:
        has_psf = np.expm1(evidence["psf_stars"]).round() > _FEWEST_STARS
        is_star = is_isolated & (found.star_snr > CERTAIN_STAR_SNR) & has_psf
        least, most = np.where(is_star, np.maximum([least, most], CERTAIN_STAR_SCORE), [least, most])
    return probability.clip(least, most) * (1 - evidence["duplicate"])


def _bright_peaks(found: Sources, evidence: Evidence, snr_image: Floats) -> Integers:
    """Return the rows of the very bright detections that are no sharper than a star, and fall off on every side."""
    peak = found.values_in(snr_image)
    rows = np.flatnonzero((peak > BRIGHT_PEAK) & (evidence["sharpness"] < 1) & (evidence["independence"] > _ISOLATED))
    around = Ellipses.circles(found[rows].grown(4).outlines(32).reshape(-1, 2)).values_in(snr_image).reshape(-1, 33)
    return rows[np.nan_to_num(around).max(1) < peak[rows] / 2]
