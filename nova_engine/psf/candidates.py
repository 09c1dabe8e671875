"""Find a frame's brightest peaks of every width, and measure their shapes, with no knowledge of the PSF."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from nova_engine.background.scales import SMALLEST_SIDE, bin_pixels
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.io.samples import SIGMA_PER_MAD
from nova_engine.psf.moments import fit_gaussian

_BINNING, _LEVELS = 3, 4
_WIDEST, _NARROWEST = 3.0, 0.85
"""The minor axes, in sigmas of its own pixels, that a binned image measures. They span just over `_BINNING`."""
_SKY_RADIUS = 10
"""Of the square ring that gives a peak's local sky. It lies over three sigmas out for the widest."""
_BLUR = 0.5
"""The variance in square pixels that keeps a weight wide enough to be sampled."""
_BLOCK, _MOST_BLOCKS = 8, 16_000
"""One peak is taken from each block of pixels, which spreads the candidates over the frame."""
FAINTEST_SNR = 7.0
"""Noise alone does not reach this on the largest frame."""
_NOISE_SAMPLES, _NOISE_LAG = 4000, 5
"""Noise is measured between so many sets of places, this many pixels apart, which is beyond its correlation."""
_FEWEST_SAMPLES = 100
"""A stamp with fewer has too little sky beside its star to measure."""
_FRAGMENT_SIGMAS = 1.5
_SHARPEST_STAR = 16.0
"""A star's peak rises above its neighbours by less than this times their own rise. It is 7 at a FWHM of 1 px."""


@dataclass(frozen=True, eq=False)
class Candidates(Ellipses):
    """Peaks with their adaptive moments, their S/N, and the local sky in the image's unit."""

    snr: Floats
    sky: Floats
    peak: Floats
    """The height above the local sky of the matching Gaussian."""

    def first_of(self, same: Mask) -> Self:
        """Keep each peak that is the `same` as no earlier one. That is a matrix with a row and a column for each."""
        return self[np.flatnonzero(~np.tril(same, -1).any(1))]


def find_candidates(snr_image: Floats, most: int) -> Candidates:
    """Measure up to `most` peaks of an S/N image, and fewer on each binned copy. Saturated pixels must be infinite."""
    found, image = [], snr_image
    for level in range(_LEVELS):
        factor = _BINNING**level
        peaks = _measured_peaks(image, max(_effective_noise(image), 1 / factor), most if level == 0 else most // 4)
        found.append(peaks[peaks.b > (_NARROWEST if level else 0)].rescaled(factor))
        if min(image.shape) < _BINNING * SMALLEST_SIDE // 2:
            break
        image = bin_pixels(image, image, _BINNING, np.float32)
    candidates = Candidates(*np.concatenate([list(part.arrays.values()) for part in found], axis=1))
    return without_repeats(candidates[~_is_fragment(candidates)])


def _is_fragment(candidates: Candidates) -> Mask:
    """Say which peaks lie on a wider and more significant one, as an arc of a ring or a clump of a galaxy does."""
    wholes = np.flatnonzero(candidates.b > _WIDEST)[:, None]
    inside = np.hypot(*candidates.along_axes(wholes, candidates.x, candidates.y)) < _FRAGMENT_SIGMAS
    is_lesser = (candidates.b < candidates.b[wholes] / 2) & (candidates.snr < candidates.snr[wholes])
    return np.asarray((inside & is_lesser).any(0))


def without_repeats(candidates: Candidates) -> Candidates:
    """Keep the first of the rows that describe one source, as the several peaks of a ring or a trail do."""
    x, y, a = candidates.x, candidates.y, candidates.a
    return candidates.first_of((x - x[:, None]) ** 2 + (y - y[:, None]) ** 2 < np.minimum(a, a[:, None]) ** 2)


def _measured_peaks(image: Floats, noise: float, most: int) -> Candidates:
    """Return the highest peaks of one image that are significant and no wider than it should measure."""
    block = max(_BLOCK, int(np.sqrt(image.size / _MOST_BLOCKS)))
    height, x, y = _best_in_blocks(image, block, noise).reshape(3, -1)
    rows = np.argsort(-height)[: min(most, int((height > 0).sum()))]
    x, y = x[rows], y[rows]
    sky = _ring_sky(image, x.astype(int), y.astype(int))
    sources = np.column_stack([x, y, np.ones((len(x), 2)), np.zeros(len(x))])
    widest = float(np.sqrt(_WIDEST**2 + 2 * _BLUR))
    snr = np.array([fit_gaussian(image, *star, _BLUR, widest, True) for star in zip(sources, sky, strict=True)])
    shapes = Ellipses.from_moments(sources[:, 0], sources[:, 1], sources[:, 2:].T)
    peak = snr / np.sqrt(np.pi * shapes.a * shapes.b)
    return Candidates(**shapes.arrays, snr=snr / noise, sky=sky, peak=peak)[snr > FAINTEST_SNR * noise]


def _effective_noise(image: Floats) -> float:
    """Return the white noise that would scatter a sum of 3 x 3 pixels about its surroundings as this image does.

    It takes in correlated noise and the confusion of faint sources. It leaves out gradients, and the bright stars of a
    dense field, since it is measured where the image is darker.
    """
    step, lag = max(3, int(np.sqrt(image.size / _NOISE_SAMPLES))), _NOISE_LAG
    height, width = (max(side - 2 - lag, 0) for side in image.shape)
    with np.errstate(invalid="ignore"):
        a, b, c, d = (
            np.sum([image[y + j :, x + i :][:height:step, :width:step] for j, i in np.ndindex(3, 3)], axis=0)
            for y, x in ((0, 0), (0, lag), (lag, 0), (lag, lag))
        )
        difference, level = abs(a - b - c + d), a + b + c + d
    known = np.isfinite(level)
    if known.sum() < _FEWEST_SAMPLES:
        return 0.0
    # For noise alone, the difference is independent of the level.
    darker = known & (level <= np.quantile(level[known], 0.25))
    return float(np.median(difference[darker])) * SIGMA_PER_MAD / 6


def _ring_sky(image: Floats, x: Integers, y: Integers) -> Floats:
    """Return the median of the darker pixels in the square ring round each pixel. Blank ones count as empty sky."""
    offsets = np.arange(-_SKY_RADIUS, _SKY_RADIUS + 1)
    dy, dx = (offsets[index] for index in np.nonzero(np.maximum(abs(offsets), abs(offsets[:, None])) == _SKY_RADIUS))
    ring = image[(y[:, None] + dy).clip(0, image.shape[0] - 1), (x[:, None] + dx).clip(0, image.shape[1] - 1)]
    ring = np.sort(np.where(np.isfinite(ring), ring, 0).astype(float), axis=1)
    # Neighbours may cover most of the ring. Noise alone keeps the median within a sigma of the lowest sixth.
    return np.minimum(ring[:, ring.shape[1] // 2], ring[:, ring.shape[1] // 6] + 1)


def without_single_pixels(image: Floats, saturated: Mask | None) -> Floats:
    """Return a copy in which hot pixels, thin cosmic rays and lone blank pixels take their neighbours' value.

    Saturated pixels are infinite in it.
    """
    mended = image.copy()
    if saturated is not None:
        mended[saturated] = np.inf
    places, values = _single_pixels(mended)
    mended.flat[places] = values
    return mended


@njit(cache=True, nogil=True)
def _single_pixels(image: Floats) -> tuple[Integers, Floats]:
    """Return the flat indices of the pixels to mend, and their new values."""
    places, values, width = [], [], image.shape[1]
    pixels = image.reshape(-1)
    for row in range(2, image.shape[0] - 2):
        for column, value in enumerate(image[row, 2 : width - 2]):
            if value < FAINTEST_SNR or value == np.inf:
                continue
            at = row * width + column + 2
            for step in (width, 1):
                near = (pixels[at - step] + pixels[at + step]) / 2
                far = (pixels[at - 2 * step] + pixels[at + 2 * step]) / 2
                too_sharp = value - near > max(_SHARPEST_STAR * (near - far), near, FAINTEST_SNR)
                if np.isfinite(near) and (too_sharp or np.isnan(value)):
                    places.append(at)
                    values.append(near)
                    break
    return np.array(places), np.array(values)


@njit(cache=True, nogil=True)
def _best_in_blocks(image: Floats, block: int, noise: float) -> Floats:
    """Return the height, x and y of the highest local maximum in each block.

    The height is that of the lower pair of opposite neighbours, so that a hot pixel or a cosmic ray has little.
    It is taken above the pixels a few steps away, so that a ripple on a nebula has little too.
    """
    height, width = image.shape
    best = np.zeros((3, height // block + 1, width // block + 1))
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            value = image[y, x]
            if not 2 * noise < value < np.inf:
                continue
            left, right, below, above = image[y, x - 1], image[y, x + 1], image[y - 1, x], image[y + 1, x]
            if not (value >= left and value >= right and value >= below and value >= above):
                continue
            x0, x1, y0, y1 = max(x - 5, 0), min(x + 5, width - 1), max(y - 5, 0), min(y + 5, height - 1)
            around = min(image[y0, x0] + image[y1, x1], image[y0, x1] + image[y1, x0])
            rise = min(left + right, below + above) - (around if np.isfinite(around) else 0.0)
            if rise > best[0, y // block, x // block]:
                best[0, y // block, x // block] = rise
                best[1, y // block, x // block] = x
                best[2, y // block, x // block] = y
    return best
