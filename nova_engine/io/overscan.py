"""Finding the parts of a raw frame that saw no sky, from its header or from its pixels."""

import re

import numpy as np
from astropy.io import fits

from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.io.frame import Frame
from nova_engine.io.hdus import text_card
from nova_engine.io.samples import FOUR_WAYS, find_peaks, finite_median, level_and_noise, sample_of

Section = tuple[slice, slice]

_UNEXPOSED_CARD = re.compile(r"(BIASSEC|BSEC|PRESEC|POSTSEC|OVERSCAN|OVRSCAN)\w{0,3}")
_WIDEST_MARGIN = 0.15
"""No overscan takes a larger share of a frame's side. A wider step is one between amplifiers or exposures."""
_NARROWEST_MARGIN = 3
"""Many detectors are dim in their outermost row or two, which still show stars."""
_SHORTEST_SIDE = 32
"""A smaller frame has too few pixels in a column for its median to show a margin."""
_PROFILE_LINES = 128
"""The median of this many rows has about a tenth of the noise of one pixel."""
_STEP_SIGMAS = 3.0
"""A margin lies this far below the sky, in units of the noise of one pixel."""
_STEP_WIDTH = 2
"""The edge of an overscan takes at most this many pixels to cross, which that of vignetting never does."""
_STEP_SHARE = 0.7
"""This share of the whole drop from the sky to the margin happens at the edge."""
_STEP_LENGTH = 0.8
"""The step shows in this share of the rows, which the curved edge of a map does not."""
_USUAL_DENSITY = 0.3
"""A part that has this share of the frame's density of stars has seen the sky."""
_FEWEST_STARS = 3
"""Fewer peaks than this in an overscan may be cosmic rays."""


def without_overscan(frame: Frame) -> Frame:
    """Rule out what the header's sections leave out, and any starless margin that lies far below the sky."""
    for find, reason in ((_outside_sections, "the header marks as overscan"), (_dark_margins, "form a dark margin")):
        outside = find(frame)
        if outside is not None and not _shows_sky(frame.good_pixels, outside):
            frame = frame.without(outside, reason)
    return frame


def section(header: fits.Header, key: str, shape: tuple[int, ...]) -> Section | None:
    """Read a card such as DATASEC = '[1:512,1:512]' as rows and columns. Return None unless it fits in the frame."""
    numbers = re.fullmatch(r"\[(\d+):(\d+),(\d+):(\d+)\]", text_card(header, key).replace(" ", ""))
    if not numbers:
        return None
    (left, right), (bottom, top) = (sorted(map(int, numbers.group(*pair))) for pair in ((1, 2), (3, 4)))
    # A section that reaches past the edge is left over from before the frame was trimmed or binned.
    fits_inside = min(left, bottom) >= 1 and top <= shape[0] and right <= shape[1]
    return (slice(bottom - 1, top), slice(left - 1, right)) if fits_inside else None


def _outside_sections(frame: Frame) -> Mask | None:
    header, shape = frame.header, frame.pixels.shape
    exposed = [part for key in ("DATASEC", "TRIMSEC") if (part := section(header, key, shape))]
    whole = slice(0, shape[0]), slice(0, shape[1])
    exposed = [part for part in exposed if part != whole]
    unexposed = [part for key in filter(_UNEXPOSED_CARD.fullmatch, header) if (part := section(header, key, shape))]
    if not exposed and not unexposed:
        return None
    outside = np.full(shape, bool(exposed))
    if exposed:
        outside[exposed[0]] = False
    for part in unexposed:
        outside[part] = True
    return None if outside.all() else outside


def _dark_margins(frame: Frame) -> Mask | None:
    pixels = frame.good_pixels
    noise = level_and_noise(pixels)[1]
    if min(pixels.shape) < _SHORTEST_SIDE or not noise:
        return None
    widths = [_margin_width(turned(pixels), noise) for turned in FOUR_WAYS]
    if not any(widths):
        return None
    outside = np.zeros(pixels.shape, bool)
    for turned, width in zip(FOUR_WAYS, widths, strict=True):
        turned(outside)[:, :width] = True
    return outside


def _margin_width(pixels: Floats, noise: float) -> int:
    """Count the columns on the left that end in a sharp step up to the sky, along the whole of the edge."""
    reach = int(_WIDEST_MARGIN * pixels.shape[1])
    lines = pixels[:: max(1, len(pixels) // _PROFILE_LINES) | 1, : reach + 4 * _STEP_WIDTH].astype(float)
    profile = np.where(np.isfinite(lines).mean(0) > 0.5, finite_median(lines), np.nan)
    with np.errstate(invalid="ignore"):
        # The lower of two neighbours is taken, since the columns of a Bayer mosaic alternate in level.
        sky = np.minimum(profile[:-1], profile[1:])
        steps = sky[_STEP_WIDTH : reach + _STEP_WIDTH] - np.fmax.accumulate(profile)[:reach]
        for last in np.flatnonzero(steps > _STEP_SIGMAS * noise)[::-1]:
            first = last + _STEP_WIDTH
            drop = np.nanmax(sky[first : first + 2 * _STEP_WIDTH + 1]) - np.nanmedian(profile[: last + 1])
            rises = lines[:, first] - lines[:, last]
            is_whole = np.mean(rises[np.isfinite(rises)] > steps[last] / 4) > _STEP_LENGTH
            if last + 1 >= _NARROWEST_MARGIN and steps[last] > _STEP_SHARE * drop and is_whole:
                # A column that is lit only in part belongs to the margin.
                return int(last + 1 + (profile[last + 1] < sky[first] - _STEP_SIGMAS * noise))
    return 0


def _shows_sky(pixels: Floats, outside: Mask) -> bool:
    """Tell whether a supposed overscan holds stars, as it does where the cards have outlived a trimming or a mosaic."""
    level, noise = level_and_noise(pixels)
    peaks = find_peaks(pixels, noise)
    stars = np.count_nonzero(outside[peaks.rows, peaks.columns])
    if stars >= max(_FEWEST_STARS, _USUAL_DENSITY * len(peaks) * np.count_nonzero(outside) / outside.size):
        return True
    values = sample_of(pixels[outside][None]) if stars else np.zeros(0)
    return bool(values.size and abs(np.median(values) - level) < noise)
