"""The stars of an image, found without the network, by which it is related to other images."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import sep
from astropy.wcs import WCS
from scipy import ndimage

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import FWHM_PER_SIGMA, Ellipses, Floats, Integers, Mask
from nova_engine.geometry.moments import adaptive_moments
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.parallel import in_threads

LOWEST_SNR = 5.0
"""Noise alone gives about one such peak in ten megapixels."""
USUAL_SIGMA = 1.6
"""The first guess at a star's size, in pixels."""
SIZE_TOLERANCE = 1.5
"""A matched filter that is wrong by this factor loses under a tenth of the S/N."""
SIZING_STARS = 15
"""The size is the median of this many of the brightest."""
LEAST_SPREAD = 0.15
"""Two opposite neighbours of a star's peak hold 0.3 of it even at a FWHM of 1 pixel, and those of a hot pixel none."""
LOCAL_SKY_SIGMAS = 10
"""The side of the box whose mean is taken off, so that a nebula or a cluster's glow makes no peaks."""
_TILE = 768
"""In pixels. Tiles share the filtering among the cores, and fit in the processor's cache."""


@dataclass(frozen=True, eq=False)
class StarField:
    """What is needed to relate an image to another. It holds no pixels."""

    shape: tuple[int, ...]
    wcs: WCS | None
    stars: Floats
    """Rows of 0-based (x, y), brightest first."""
    snr: Floats
    fwhm: float
    """In pixels."""

    @classmethod
    def of(cls, exposure: Exposure) -> Self:
        """Find the stars of an exposure, leaving out hot pixels and bad columns."""
        image = np.ascontiguousarray(np.nan_to_num(exposure.snr_image), np.float32)
        sigma = USUAL_SIGMA
        for _ in range(3):  # Each pass can triple the size, which is enough for defocused stars.
            peaks, snr = find_peaks(image, searched := sigma)
            if len(peaks):
                sigma = float(np.median(adaptive_moments(image, Ellipses.circles(peaks[:SIZING_STARS], sigma)).size))
            if 1 / SIZE_TOLERANCE < sigma / searched < SIZE_TOLERANCE:
                break
        return cls(image.shape, exposure.frame.wcs, _centroids(image, peaks, sigma), snr, FWHM_PER_SIGMA * sigma)

    def holds(self, points: Floats, margin: float = 0.0) -> Mask:
        """Tell which (x, y) points lie on the image, or within `margin` pixels of it."""
        return Ellipses.circles(points).on_frame(self.shape, margin)


def find_peaks(image: Floats, sigma: float) -> tuple[Floats, Floats]:
    """Return the (x, y) pixels and the S/N of the peaks under a Gaussian filter, brightest first."""
    filtered, box = np.empty_like(image), round(LOCAL_SKY_SIGMAS * sigma) | 1

    def work(tile: Tile) -> None:
        smooth = ndimage.gaussian_filter(tile.cut(image), sigma, mode="constant", truncate=3)
        tile.paste((smooth - ndimage.uniform_filter(smooth, box)) * float(2 * np.sqrt(np.pi) * sigma), filtered)

    list(in_threads(work, tiles(image.shape, _TILE, box)))
    y, x = np.nonzero(filtered[2:-2, 2:-2] > LOWEST_SNR)
    y, x = y + 2, x + 2
    for dy, dx in np.ndindex(3, 3):
        highest = filtered[y, x] >= filtered[y + dy - 1, x + dx - 1]
        y, x = y[highest], x[highest]
    spread = _is_spread(image, x, y)
    y, x = y[spread], x[spread]
    order = np.argsort(-filtered[y, x], kind="stable")
    return np.column_stack([x, y])[order].astype(float), filtered[y, x][order].astype(float)


def _is_spread(image: Floats, x: Integers, y: Integers) -> Mask:
    """Tell which peaks spread along both axes, as light that has come through a telescope does."""
    across, along = image[y, x - 1] + image[y, x + 1], image[y - 1, x] + image[y + 1, x]
    return np.minimum(across, along) >= LEAST_SPREAD * image[y, x]


def _centroids(image: Floats, peaks: Floats, sigma: float) -> Floats:
    """Return windowed centroids. A window that has slid onto a neighbour gives way to the peak's pixel."""
    if not len(peaks):
        return peaks
    centroids = np.column_stack(sep.winpos(image, *peaks.T, sigma, subpix=1 if sigma > USUAL_SIGMA else 5)[:2])
    stayed = np.hypot(*(centroids - peaks).T) < max(1.0, sigma)
    return np.where(stayed[:, None], centroids, peaks)
