"""Tell the stars among a frame's peaks: they share one shape, and nothing real is narrower."""

import numpy as np

from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.psf.candidates import FAINTEST_SNR, Candidates
from nova_engine.psf.table import polynomial_terms

_SCATTER, _LEAST_SCATTER = 0.05, 0.02
"""Of stars' log axes about the locus, apart from noise: as first assumed, and the least that a fit may find."""
_NOISE = 1.5
"""The error of a log axis, times the S/N."""
_PIXEL_BLUR = 0.5
"""In pixels. It is added to the axes, since an undersampled star's depend on where it falls in its pixel."""
_SHARPEST, _SHARP = 0.3, 0.8
"""Minor axes in pixels. No star is narrower than the first, and few cosmic rays are wider than the second."""
_RIVAL_COST = 0.5
"""How much a peak that is no wider but has another shape counts against a shape. Galaxies and cosmic rays have many."""
_MEMBER_SIGMAS = 3.0
_LEAST_EVIDENCE = 0.03
"""What one undersampled star of S/N 30 gives."""
_FEWEST_ALIKE = 3
_STARS_PER_TERM = 5
_GROWTH_ROUNDS = 6


def select_stars(candidates: Candidates, shape: tuple[int, ...]) -> tuple[Candidates, bool]:
    """Return the stars, brightest first, and whether their shape changes over a frame of this shape."""
    if not len(candidates):
        return candidates, False
    shapes, errors, weights = _log_shapes(candidates), _NOISE / candidates.snr, _credibility(candidates)
    variance = _SCATTER**2 + errors**2 + errors[:, None] ** 2
    distance = ((shapes - shapes[:, None]) ** 2).sum(2) / variance
    support = np.exp(-distance / 2) * _SCATTER**2 / variance @ weights
    minor = np.log(np.hypot(candidates.b, _PIXEL_BLUR))
    rivals = ((minor < minor[:, None] + np.sqrt(variance)) & (distance > _MEMBER_SIGMAS**2)) @ weights
    best = int(np.argmax(np.where(support > _LEAST_EVIDENCE, support / (1 + _RIVAL_COST * rivals), 0)))
    members, varies = _follow_locus(candidates, shapes, errors, distance[best] < 2**2, shape)
    stars = candidates[members & (weights > 0)]
    return stars[np.argsort(-stars.snr)[: None if support[best] > _LEAST_EVIDENCE else 0]], varies


def _log_shapes(candidates: Candidates) -> Floats:
    """Return the size and the two ellipticities as (rows, 3), in which a distance is a relative change of the axes."""
    major, minor = np.log(np.hypot([candidates.a, candidates.b], _PIXEL_BLUR))
    stretch = (major - minor) / 2
    turn = 2 * candidates.theta
    return np.column_stack([(major + minor) / 2, stretch * np.cos(turn), stretch * np.sin(turn)])


def _credibility(candidates: Candidates) -> Floats:
    """Weigh each peak by how bright it is, how unlike a cosmic ray, and how clear of the light that it sits on."""
    # Noise gives a hot pixel a width, so this is the least width that the pixels allow.
    width = np.sqrt((candidates.b**2 - 2 * _NOISE / candidates.snr * (candidates.b**2 + _PIXEL_BLUR**2)).clip(0))
    resolved = ((width - _SHARPEST) / (_SHARP - _SHARPEST)).clip(0, 1) ** 2
    bright = np.log10(candidates.snr / (0.7 * FAINTEST_SNR)).clip(0, 2)
    return resolved * bright * candidates.peak / (candidates.peak + 3 * candidates.sky.clip(0))


def _follow_locus(
    candidates: Candidates, shapes: Floats, errors: Floats, members: Mask, shape: tuple[int, ...]
) -> tuple[Mask, bool]:
    """Fit the members' shape over the frame and choose them again, so that the selection follows a varying PSF."""
    terms = polynomial_terms(candidates.x, candidates.y, shape, 2)
    scatter, varies = _SCATTER, False
    for _ in range(_GROWTH_ROUNDS):
        if members.sum() < _FEWEST_ALIKE:
            break
        weights = members / np.hypot(scatter, errors)
        used = terms[:, : terms.shape[1] if members.sum() >= _STARS_PER_TERM * terms.shape[1] else 1]
        locus = used @ np.linalg.lstsq(used * weights[:, None], shapes * weights[:, None])[0]
        distance = np.linalg.norm(shapes - locus, axis=1)
        # The median length of a vector of three unit normal deviates is 1.54.
        excess = np.median((distance[members] / 1.54) ** 2 - errors[members] ** 2 / 2)
        scatter = float(np.sqrt(np.clip(excess, _LEAST_SCATTER**2, _SCATTER**2)))
        members = distance < _MEMBER_SIGMAS * np.sqrt(scatter**2 + errors**2 / 2)
        varies = bool(members.any() and np.linalg.norm(locus[members].std(0)) > _LEAST_SCATTER)
    return members, varies
