"""Many small squares of one image at once."""

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats


def cut_out(image: Floats, places: Ellipses, radius: int) -> Floats:
    """Return the square round each place's nearest pixel, as (places, side, side), with NaN beyond the frame."""
    offsets = np.arange(-radius, radius + 1)
    x, y = (np.rint(place).astype(int)[:, None] + offsets for place in (places.x, places.y))
    column, row = x.clip(0, image.shape[1] - 1), y.clip(0, image.shape[0] - 1)
    on_frame = (row == y)[:, :, None] & (column == x)[:, None]
    return np.where(on_frame, image[row[:, :, None], column[:, None]], np.float32(np.nan))
