"""From pixels in any unit to significance: the sky taken off, and the noise scaled to one."""

import numpy as np
import sep
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats, Mask

MESH = 64
# Resampling correlates adjacent pixels, so noise is measured between pixels this far apart.
NOISE_LAG = 2
# Beyond this, a pixel is a flag value or a fault, and would overflow single precision when squared.
LARGEST_SIGNIFICANCE = 1e7


def blank_pixels(pixels: Floats) -> Mask:
    """Pixels that hold no data: NaN, infinite, or part of an area padded with zeros."""
    blank, zero = ~np.isfinite(pixels), pixels == 0
    if not zero.any():
        return blank
    padding = ndimage.maximum_filter(ndimage.minimum_filter(zero, 5), 5)
    # In an image of sparse photon counts, zero is a measurement, and lies between the counts as well.
    counts_photons = (zero & ~padding).sum() > 0.3 * (~padding).sum()
    return blank if counts_photons else blank | padding


def significance(pixels: Floats) -> Floats:
    """(pixels - sky) / noise in single precision, NaN where blank. A frame with no noise to measure gives zeros."""
    blank = blank_pixels(pixels)
    scaled = _to_unit_scale(pixels, blank)
    if scaled is None or min(pixels.shape) <= NOISE_LAG:
        return np.where(blank, np.float32(np.nan), np.float32(0))
    noise = _noise(scaled, blank)
    _background(scaled, blank).subfrom(scaled)
    scaled /= noise
    scaled[blank] = np.nan
    return scaled


def _to_unit_scale(pixels: Floats, blank: Mask) -> Floats | None:
    """SEP works in single precision, which would lose a large pedestal or units of 1e-20."""
    good = pixels[~blank]
    sample = good[:: max(1, good.size // 50_000) | 1].astype(float)
    if not sample.size:
        return None
    centre = np.median(sample)
    spread = np.median(np.abs(sample - centre)) or np.abs(good - centre).mean()
    if not spread:
        return None
    scaled = (np.where(blank, centre, pixels) - centre) / spread
    return np.ascontiguousarray(scaled.clip(-LARGEST_SIGNIFICANCE, LARGEST_SIGNIFICANCE), np.float32)


def _background(image: Floats, blank: Mask) -> sep.Background:
    return sep.Background(image, mask=np.ascontiguousarray(blank), bw=MESH, bh=MESH)


def _noise(image: Floats, blank: Mask) -> Floats:
    """The clipped scatter of a mixed difference, which cancels gradients, stripes and most of a nebula."""
    lag = NOISE_LAG
    across = image[:, lag:] - image[:, :-lag]
    gaps = blank[:, lag:] | blank[:, :-lag]
    difference = np.pad((across[lag:] - across[:-lag]) / 2, lag // 2, mode="edge")
    unusable = np.pad(gaps[lag:] | gaps[:-lag], lag // 2, mode="edge")
    if unusable.all():
        return np.ones_like(image)
    if (difference == 0).sum(where=~unusable) > 0.5 * (~unusable).sum():
        # Sparse counts: clipping would leave only the zeros, so one count stands for the noise.
        steps = np.abs(difference[~unusable & (difference != 0)])
        return np.full_like(image, np.median(steps) if steps.size else 1)
    scatter = _background(difference, unusable)
    return np.maximum(scatter.rms(), 0.3 * scatter.globalrms)
