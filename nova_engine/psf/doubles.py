"""Recognise a frame on which every star is doubled, as by a jump in the tracking."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from nova_engine.geometry.cutting import cut_out
from nova_engine.geometry.ellipses import Floats
from nova_engine.psf.candidates import Candidates, without_repeats

_FEWEST, _MOST = 5, 30
"""How many of the brightest peaks are compared. With fewer, one chance pair would pass for a rule."""
_FAINTEST_SNR = 15.0
_REACH = 32
"""The longest jump that is looked for, in pixels."""
_NEAREST_SIGMAS = 3.0
_FAINTEST_LOBE = 0.08
"""As a share of the peak."""
_NOISE = 1.0
"""Two sigmas of the difference between two means of nine pixels."""
_SIGNIFICANCE = 4.0
"""How many times the typical difference between opposite sides that of a second lobe must be."""


def brighter_lobes(snr_image: Floats, stars: Candidates) -> tuple[Candidates, Floats]:
    """Return the stars, each at its brighter lobe, and the (x, y) offset of the other, which is zero if there is none.

    A peak may be either lobe, so its twin lies on one side or on the opposite one. Stars on a regular grid have
    neighbours on both sides, and those of a crowded field have them anywhere.
    """
    bright = stars[stars.snr > _FAINTEST_SNR][:_MOST]
    if len(bright) < _FEWEST:
        return stars, np.zeros(2)
    stamps = np.nan_to_num(cut_out(snr_image, bright, _REACH), posinf=0) - bright.sky[:, None, None]
    stamps = ndimage.uniform_filter(stamps.astype(np.float32), (1, 3, 3))
    peaks = stamps[:, _REACH, _REACH, None, None].clip(1e-6)
    stamps /= peaks
    # Most stars must show it, so this is the lower third and not the median.
    lopsided = np.sort((abs(stamps - stamps[:, ::-1, ::-1]) - _NOISE / peaks).clip(0), axis=0)[len(bright) // 3]
    offsets = np.arange(-_REACH, _REACH + 1)
    outside = np.hypot(offsets, offsets[:, None]) > _NEAREST_SIGMAS * np.median(bright.a) + 1
    row, column = np.unravel_index(np.argmax(lopsided * outside), outside.shape)
    if not outside.any() or lopsided[row, column] < max(_FAINTEST_LOBE, _SIGNIFICANCE * np.quantile(lopsided, 0.9)):
        return stars, np.zeros(2)
    # From here on, the offset points from the brighter lobe to the fainter.
    ahead, behind = stamps[:, row, column], stamps[:, -1 - row, -1 - column]
    sign = 1 if np.median(np.maximum(ahead, behind).clip(1e-6) ** np.sign(ahead - behind)) <= 1 else -1
    dx, dy = sign * float(offsets[column]), sign * float(offsets[row])
    smooth = [np.nan_to_num(cut_out(snr_image, stars.shifted(side * dx, side * dy), 1)).sum((1, 2)) for side in (1, -1)]
    is_fainter = smooth[1] > smooth[0]
    stars = replace(stars, x=stars.x - is_fainter * dx, y=stars.y - is_fainter * dy)
    return without_repeats(stars[np.argsort(is_fainter, kind="stable")]), np.array([dx, dy])
