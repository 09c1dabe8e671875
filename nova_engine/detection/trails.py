"""Recognising detections that are only beads on a long, thin line: a satellite's trail, a spike or a readout streak."""

import cmath

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.parallel import MOST_THREADS, in_threads

RIDGE_SHARE = 0.25
"""A detection is part of a line that is at least this share as bright as its peak. A brighter one is a star on it."""
SHORTEST_LINE, LINE_SIGMAS = 90.0, 10.0
"""The line must go on for this many pixels, and this many of the detection's sigmas. An asteroid's trail is shorter."""
_FAINTEST_PEAK = 4.0
"""In sigmas. Beside a fainter peak, the slopes of its neighbours can pass for a line."""
_BRIGHTEST_RIDGE = 30.0
"""In multiples of the faintest that counts. A line through a bright galaxy nearby stands above its flanks too."""
_DIRECTIONS = np.exp(1j * np.arange(48) * np.pi / 24)
_FINE_TURNS = np.exp(1j * np.radians(np.linspace(-12, 12, 27)))
_NEAR_SIGMAS = (3.5, 5.0, 6.5, 8.0)
_CREST, _FLANKS = (-1.0, 0.0, 1.0), (-6.0, -4.5, 4.5, 6.0)
"""Where a line is sampled, in sigmas across it. The seeing makes a trail wobble, so its crest has some width."""
_ALONG, _MOST_GAPS = np.linspace(0.15, 1, 24), 6
"""Where it is sampled along its length. Three quarters of it must stand out, which no chance row of stars does. Its
gaps may not all lie at its start, or a line further off would count."""


def on_trails(found: Ellipses, snr_image: Floats) -> Mask:
    """Return which detections lie on a line that is as narrow as they are, and nearly as bright."""
    image, is_bead = np.ascontiguousarray(snr_image, np.float32), np.empty(len(found), bool)

    def work(rows: Integers) -> None:
        x, y, a, b, theta = found[rows].columns
        is_bead[rows] = _on_trails(image, x + 1j * y, a, b, theta)

    # Detections that lie together are tested together, while their pixels are in the processor's cache.
    list(in_threads(work, np.array_split(np.argsort(found.y), MOST_THREADS)))
    return is_bead


@njit(cache=True, nogil=True, error_model="numpy")
def _on_trails(image: Floats, centres: Floats, a: Floats, b: Floats, theta: Floats) -> Mask:
    is_bead, near = np.zeros(len(centres), np.bool_), np.empty((len(_DIRECTIONS), len(_NEAR_SIGMAS)))
    for row, centre in enumerate(centres):
        peak = _sample(image, centre)
        if peak <= _FAINTEST_PEAK:
            continue
        # The pixels close by give the line's direction. The directions start at the detection's own, since a long
        # piece of a line points along it very exactly.
        own, best, direction = cmath.exp(1j * theta[row]), -np.inf, 0j
        for turn, samples in enumerate(near):
            lowest = second = np.inf
            for step, sigmas in enumerate(_NEAR_SIGMAS):
                samples[step] = _sample(image, centre + sigmas * a[row] * own * _DIRECTIONS[turn])
                lowest, second = min(lowest, samples[step]), min(second, max(lowest, samples[step]))
            if second > best:
                best, direction = second, own * _DIRECTIONS[turn]
        level = np.median(near[::3])
        least = RIDGE_SHARE * (peak - level)
        if best - level > least / 2 and peak - level > _FAINTEST_PEAK:
            length, contrast = max(SHORTEST_LINE, LINE_SIGMAS * a[row]), max(least, _FAINTEST_PEAK / 2)
            for fine in _FINE_TURNS:
                for along in (direction * fine, -direction * fine):
                    is_bead[row] |= _is_ridge(image, centre, along * length, 1j * along * b[row], contrast)
    return is_bead


@njit(cache=True, nogil=True, error_model="numpy")
def _is_ridge(image: Floats, start: complex, along: complex, across: complex, least: float) -> bool:
    """Return whether most of a line stands above its flanks by more than `least`, and not by far more."""
    gaps = 0
    for step, share in enumerate(_ALONG):
        point = start + share * along
        crest = flank = -np.inf
        for offset in _CREST:
            crest = max(crest, _sample(image, point + offset * across))
        for offset in _FLANKS:
            # A blank flank is a gap, or any bright strip beside the frame's edge would pass for a ridge.
            if crest - flank > least:
                flank = max(flank, _sample(image, point + offset * across, np.inf))
        gaps += not least < crest - flank < _BRIGHTEST_RIDGE * least
        if gaps > min(_MOST_GAPS, 1 + step // 2):
            return False
    return True


@njit(cache=True, nogil=True, inline="always")
def _sample(image: Floats, point: complex, blank: float = 0.0) -> float:
    """Return the pixel nearest to the point x + iy, or `blank` where there is none."""
    x, y = point.real + 0.5, point.imag + 0.5
    value = image[np.uintp(y), np.uintp(x)] if 0 <= x < image.shape[1] and 0 <= y < len(image) else blank
    return blank if np.isnan(value) else value
