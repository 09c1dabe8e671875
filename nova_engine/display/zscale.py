"""Display limits by IRAF's zscale."""

import re

import numpy as np
from astropy.visualization import ZScaleInterval

from nova_engine.background.sky import blank_pixels
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.frame import Frame
from nova_engine.io.hdus import card

SAMPLES = 2000


def zscale(pixels: Floats) -> tuple[float, float]:
    """Limits that always differ, from the pixels that hold data."""
    # astropy's own sample has a fixed stride, which on a frame 1000 pixels wide is a single column.
    step = max(1, min(pixels.shape) // 512)
    thinned = pixels[::step, ::step]
    good = thinned[~blank_pixels(thinned)]
    if not good.size:
        return 0.0, 1.0
    sample = np.random.default_rng(0).choice(good, min(SAMPLES, good.size), replace=False)
    low, high = map(float, ZScaleInterval(n_samples=SAMPLES).get_limits(sample.astype(float)))
    if low < high:
        return low, high
    # Sparse counts or a constant frame: reach to the next value that occurs.
    above = good[good > low]
    return low, float(np.median(above)) if above.size else low + max(1.0, abs(low))


def exposed_part(frame: Frame, part: tuple[slice, slice]) -> tuple[slice, slice]:
    """What is left of a part without the overscan, where the header's DATASEC tells it."""
    section = re.fullmatch(r"\[(\d+):(\d+),(\d+):(\d+)\]", str(card(frame.header, "DATASEC")).replace(" ", ""))
    if not section:
        return part
    limits = np.sort(np.array(section.groups(), int).reshape(2, 2)[::-1])
    rows, columns = (
        slice(max(axis.start, low - 1), min(axis.stop, high)) for axis, (low, high) in zip(part, limits, strict=True)
    )
    return (rows, columns) if frame.pixels[rows, columns].size else part
