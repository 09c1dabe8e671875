"""The pixel scales at which a frame is searched, which follow from its PSF and from how crowded it is.

A scale is the number of searched pixels along the side of one pixel of the frame: 2 magnifies, and 0.5 bins by two.
"""

import numpy as np
from scipy import ndimage

from nova_engine.background.scales import BINNING, SMALLEST_SIDE, bin_pixels, magnified
from nova_engine.background.sky import snr_image_of
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats
from nova_engine.network.model import Model

MAGNIFIED = 2.0
RESOLVED_SIGMA = 1.4
"""Stars wider than this many pixels blend before they share a pixel, so magnifying them separates no more."""
COARSE_SCALES = 3
"""The third is binned 64 times more than the main scale, which suits a galaxy that fills the largest frame."""
_CELL, _CELLS_TESTED, _PEAK_SNR, _FEWEST_STARS = 64, 16, 2.5, 5


def main_scale(model: Model, exposure: Exposure) -> float:
    """Return the one scale at which the stars of the whole frame are searched."""
    limits, scale = model.scales, 1.0
    if limits is None:
        return scale
    star = exposure.psf.star
    # The rings and speckles of one bright star are peaks too, but give no stars to measure a PSF on.
    may_be_confused = star.b[0] < RESOLVED_SIGMA and exposure.psf.stars >= _FEWEST_STARS
    if star.b[0] < limits.narrowest or (may_be_confused and peak_density(exposure) > limits.densest):
        return MAGNIFIED
    # The light of a ring lies in fewer pixels than its moments suggest, and binning would blur it.
    width = min(star.b[0], np.sqrt(exposure.psf.noise_area / (4 * np.pi)))
    while limits.widest and width * scale > limits.widest and _fits(exposure, scale / 2):
        scale /= 2
    return scale


def coarse_scales(model: Model, exposure: Exposure, main: float) -> list[float]:
    """Return the scales at which sources too large for the main scale are searched, finest first."""
    scales = [main / BINNING**level for level in range(1, COARSE_SCALES + 1)]
    return [scale for scale in scales if model.scales and _fits(exposure, scale)]


def snr_image_at(exposure: Exposure, scale: float) -> Floats:
    """Return the S/N image at a scale. A binned one has its own sky, since the finer sky takes in large sources."""
    if scale >= 1:
        return magnified(exposure.snr_image) if scale == MAGNIFIED else exposure.snr_image
    return snr_image_of(bin_pixels(exposure.pixels, exposure.snr_image, round(1 / scale)))


def peak_density(exposure: Exposure) -> float:
    """Return the number of clear peaks to a pixel, in the most crowded part of the frame."""
    image = exposure.snr_image
    rows, columns = (max(side // _CELL, 1) for side in image.shape)
    height, width = (min(side, _CELL) for side in image.shape)
    cells = image[: rows * height, : columns * width].reshape(rows, height, columns, width).swapaxes(1, 2)
    busy = (cells[..., ::2, ::2] > _PEAK_SNR).sum((2, 3))
    chosen = np.unravel_index(np.argsort(-busy, axis=None, kind="stable")[:_CELLS_TESTED], busy.shape)
    smooth = ndimage.gaussian_filter(np.nan_to_num(cells[chosen]), (0, 0.7, 0.7))
    clear = smooth - ndimage.uniform_filter(smooth, (1, 7, 7)) > _PEAK_SNR
    return float((clear & (smooth == ndimage.maximum_filter(smooth, (1, 3, 3)))).mean((1, 2)).max())


def _fits(exposure: Exposure, scale: float) -> bool:
    return min(exposure.pixels.shape) * scale >= SMALLEST_SIDE
