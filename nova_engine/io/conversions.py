"""Undoing the scales on which some images are stored: Pan-STARRS's asinh, and the negative of a plate."""

from dataclasses import replace

import numpy as np
from astropy.io import fits

from nova_engine.geometry.ellipses import Floats
from nova_engine.io.colours import clipped_pixels
from nova_engine.io.frame import Frame
from nova_engine.io.hdus import number_card
from nova_engine.io.samples import COARSE_STEPS, find_peaks, level_and_noise

_ASINH_SCALE = 2.5 / np.log(10)
_LARGEST_ASINH = 30.0
"""This stands for 1e12 times BSOFTEN. A frame with larger values is linear already, and has only kept the cards."""

_FEWEST_DARK_STARS = 5
"""Fewer dark spots may be dust, or defects of the detector."""
_DARK_TO_BRIGHT = 4
"""A negative has this many times as many dark spots as bright ones. A difference image has both alike."""
_WINGS, _WING_REACH = (0.2, 0.8), 8
"""Within that many pixels on either side, a star passes between these shares of its depth."""
_SUBTRACTED_SKY = 3.0
"""A sky within this many sigmas of zero has been subtracted, so its dark spots are residuals and not stars."""


def linear_values(values: Floats, header: fits.Header) -> Floats:
    """Undo the asinh scale that BSOFTEN and BOFFSET describe. Without those cards, return the same array."""
    softening, offset = number_card(header, "BSOFTEN"), number_card(header, "BOFFSET")
    if not softening or offset is None or np.fmax.reduce(abs(values), axis=None) > _LARGEST_ASINH:
        return values
    return offset + 2 * softening * np.sinh(values / float(_ASINH_SCALE))


def with_linear_pixels(frame: Frame) -> Frame:
    """Make the pixels of a Pan-STARRS stack linear in flux."""
    linear = linear_values(frame.pixels, frame.header)
    if linear is frame.pixels:
        return frame
    return frame.with_converted_pixels(linear).with_notice("Its asinh pixels are made linear.")


def with_bright_sources(frame: Frame) -> Frame:
    """Invert a negative, in which the stars are darker than the sky."""
    if not _is_negative(frame.good_pixels):
        return frame
    header = frame.header.copy()
    for key in ("SATURATE", "SATLEVEL"):
        header.remove(key, ignore_missing=True)
    top = np.fmax.reduce(frame.good_pixels, axis=None, where=np.isfinite(frame.pixels), initial=-np.inf)
    inverted = replace(frame.with_converted_pixels(top - frame.pixels), header=header, saturated=None)
    notice = "Its stars are darker than its sky, so it is taken for a negative and inverted."
    return inverted.with_flags(saturated=clipped_pixels(inverted.good_pixels)).with_notice(notice)


def _is_negative(pixels: Floats) -> bool:
    level, noise = level_and_noise(pixels)
    if abs(level) <= _SUBTRACTED_SKY * noise:
        return False
    scales = [np.ascontiguousarray(pixels[::step, ::step]) for step in COARSE_STEPS]
    dark = max(_graded_spots(image, noise) for image in scales)
    return dark >= _FEWEST_DARK_STARS and all(
        dark > _DARK_TO_BRIGHT * len(find_peaks(image, noise)) for image in scales
    )


def _graded_spots(pixels: Floats, noise: float) -> int:
    """Count the dark spots that have wings. A cluster of dead pixels, or a hole in a mask, has a sharp rim instead."""
    spots = find_peaks(pixels, noise, sign=-1)
    offsets = np.arange(-_WING_REACH, _WING_REACH + 1)[:, None]
    cuts = pixels[spots.rows, (spots.columns + offsets).clip(0, pixels.shape[1] - 1)]
    depths = (spots.sky - cuts) / (spots.sky - pixels[spots.rows, spots.columns])
    return int(np.count_nonzero(((depths > _WINGS[0]) & (depths < _WINGS[1])).sum(0) >= 2))
