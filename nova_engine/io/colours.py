"""Averaging the colours of a cube or a picture."""

from pathlib import Path

import numpy as np

from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.io.frame import Frame, as_floats

COLOURS = 3
_FEWEST_CLIPPED = 4
"""If this many pixels share the highest value, the detector or the file has clipped them."""


def averaged_frame(path: Path, colours: list[Floats]) -> Frame:
    """Make a frame of the mean of the colours. A pixel is saturated if any of its colours is."""
    total = colours[0].astype(np.result_type(*colours))
    for colour in colours[1:]:
        total += colour
    total /= len(colours)
    frame = Frame(path, 0, as_floats(total), averaged=True)
    for colour in colours:
        frame = frame.with_flags(saturated=clipped_pixels(colour))
    return frame


def clipped_pixels(pixels: Floats) -> Mask | None:
    """Find the pixels of a plateau at the highest value, which a conversion would no longer leave flat."""
    highest = pixels == np.fmax.reduce(pixels, axis=None)
    if not _FEWEST_CLIPPED <= np.count_nonzero(highest) < pixels.size / 4:
        return None
    # Equal stars of a simulation, or single counts, share a value too, but do not touch.
    return highest if (highest[1:] & highest[:-1]).any() and (highest[:, 1:] & highest[:, :-1]).any() else None
