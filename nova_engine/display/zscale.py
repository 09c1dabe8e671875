"""Display limits by IRAF's zscale."""

import numpy as np
from astropy.visualization import ZScaleInterval

from nova_engine.background.sky import blank_pixels
from nova_engine.geometry.ellipses import Floats, Mask

SAMPLES = 2000


def zscale(pixels: Floats, bad: Mask | None = None) -> tuple[float, float]:
    """Return the limits for the pixels that hold data and are not `bad`. The two always differ."""
    # astropy's own sample has a fixed stride, which on a frame 1000 pixels wide is a single column.
    step = max(1, min(pixels.shape) // 512)
    thinned = pixels[::step, ::step] if bad is None else np.where(bad[::step, ::step], np.nan, pixels[::step, ::step])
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
