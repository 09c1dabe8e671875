"""Recognising detections that are only beads on a long, thin line: a satellite's trail, a spike or a readout streak."""

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.parallel import in_threads

RIDGE_SHARE = 0.25
"""A detection is part of a line that is at least this share as bright as its peak. A brighter one is a star on it."""
SHORTEST_LINE, LINE_SIGMAS = 90.0, 10.0
"""The line must go on for this many pixels, and this many of the detection's sigmas. An asteroid's trail is shorter."""
_FAINTEST_PEAK = 4.0
"""In sigmas. Beside a fainter peak, the slopes of its neighbours can pass for a line."""
_DIRECTIONS = np.arange(24) * np.pi / 24
_FINE_TURNS = np.linspace(-1, 1, 11) * np.pi / 40
_SECTION = (-1, 0, 1), (-6, -4.5, 4.5, 6)
"""Where the crest and the flanks of a line are sampled, in sigmas across it."""
_NEAR_SIGMAS, _SAMPLES, _AT_ONCE = np.array([3.5, 5, 6.5, 8]), 24, 1000


def on_trails(found: Ellipses, snr_image: Floats) -> Mask:
    """Return which detections lie on a line that is as narrow as they are, and nearly as bright."""
    is_bead, bright = np.zeros(len(found), bool), np.flatnonzero(found.values_in(snr_image) > _FAINTEST_PEAK)
    groups = np.split(bright, range(_AT_ONCE, len(bright), _AT_ONCE)) if len(bright) else []
    for rows, answer in zip(groups, in_threads(lambda rows: _on_trails(found[rows], snr_image), groups), strict=True):
        is_bead[rows] = answer
    return is_bead


def _on_trails(found: Ellipses, image: Floats) -> Mask:
    centres, peak = found.x + 1j * found.y, np.nan_to_num(found.values_in(image))
    # A look at the pixels close by gives the line's direction, and rules out nearly every source.
    # The directions start at the detection's own, since a long piece of a line points along it very exactly.
    directions = found.theta[:, None] + _DIRECTIONS
    offsets = (found.a[:, None] * np.exp(1j * directions))[..., None] * np.r_[_NEAR_SIGMAS, -_NEAR_SIGMAS]
    near = _sample(image, centres[:, None, None] + offsets)
    sides = np.sort(near.reshape(len(found), len(_DIRECTIONS), 2, -1))[..., 1].max(2)
    level = np.median(near, axis=(1, 2))
    least = RIDGE_SHARE * (peak - level)
    rows = np.flatnonzero((sides.max(1) - level > 0.5 * least) & (peak - level > _FAINTEST_PEAK))

    along = np.exp(1j * (directions[rows, sides[rows].argmax(1), None] + _FINE_TURNS))[..., None, None] * [[1], [-1]]
    length = np.maximum(SHORTEST_LINE, LINE_SIGMAS * found.a[rows])[:, None, None, None]
    line = centres[rows, None, None, None] + along * length * np.linspace(0.15, 1, _SAMPLES)
    across = 1j * along * found.b[rows, None, None, None]
    # The seeing makes a trail wobble, so its crest is sought a sigma to either side too.
    crest, flank = (np.max([_sample(image, line + step * across) for step in steps], 0) for steps in _SECTION)
    ridge = crest - flank
    # Three quarters of the line must stand out, which no chance row of stars does.
    is_line = np.sort(ridge)[..., _SAMPLES // 4].max(axis=(1, 2), initial=0) > least[rows].clip(_FAINTEST_PEAK / 2)
    return np.isin(np.arange(len(found)), rows[is_line])


def _sample(image: Floats, points: Floats) -> Floats:
    """Return the pixels nearest to complex points x + iy, with 0 where there is none."""
    x, y = np.rint(points.real).astype(int), np.rint(points.imag).astype(int)
    inside = (x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < len(image))
    return np.nan_to_num(image[y * inside, x * inside]) * inside
