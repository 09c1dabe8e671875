"""Quick estimates from a sample of a frame, by which the reader tells what kind of frame it is.

They cost little on a large frame, and make no assumption about its unit. Measurements use `background` and `psf`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nova_engine.geometry.ellipses import Floats

SIGMA_PER_MAD = 1.4826
FOUR_WAYS: list[Callable[[NDArray[Any]], NDArray[Any]]] = [np.asarray, np.fliplr, np.transpose, lambda a: a.T[:, ::-1]]
"""Views of an image that put its left, right, bottom and top edge on the left."""
_SAMPLE_SIZE = 60_000
"""This many pixels give the noise to about a percent."""
_NOISE_LAG = 4
"""Pixels this far apart have independent noise even after resampling, and the same colour in a Bayer mosaic."""

COARSE_STEPS = 1, 3, 9
"""Wide sources, such as the stars of a finely scanned plate, are compact only when pixels are skipped."""
_BLOCK_SIDE = 16
"""The brightest pixel of each such block is a candidate for a peak."""
_MOST_CANDIDATES = 3000
"""More candidates would only cost time, since a sample of the sources is enough."""
_RING_RADIUS = 8
"""The sky around a peak is taken on a square this far out."""
_MOST_ON_RING = 3
"""Neighbouring stars may light this many of the ring's sixteen points. A row or a column lights four."""
_PEAK_SIGMAS, _NEIGHBOUR_SIGMAS = 6.0, 1.5
"""Noise alone does not reach the first in a pixel together with the second in all its neighbours."""
_NEIGHBOUR_SHARE = 0.05
"""All eight neighbours have this share of the peak in a star of FWHM 2 px, and not in a hot pixel or a cosmic ray."""


@dataclass(frozen=True)
class Peaks:
    """The rows and columns of some compact, resolved sources, brightest first, and the sky's level at each."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    sky: Floats

    def __len__(self) -> int:
        return len(self.rows)


def sample_step(shape: tuple[int, ...]) -> int:
    """Return the stride of a sample. It is odd, so that the sample meets every colour of a Bayer mosaic."""
    return int((shape[0] * shape[1] / _SAMPLE_SIZE) ** 0.5) | 1


def sample_of(pixels: Floats) -> Floats:
    """Return the finite values of an even sample of the pixels."""
    step = sample_step(pixels.shape)
    sample = pixels[::step, ::step]
    return sample[np.isfinite(sample)].astype(float)


def level_and_noise(pixels: Floats) -> tuple[float, float]:
    """Estimate the median of the finite pixels and the standard deviation of their noise, or 0 for what is unknown."""
    step = sample_step(pixels.shape)
    with np.errstate(invalid="ignore"):
        differences = pixels[::step, _NOISE_LAG::step].astype(float) - pixels[::step, :-_NOISE_LAG:step]
    differences, sample = abs(differences[np.isfinite(differences)]), sample_of(pixels)
    level = float(np.median(sample)) if sample.size else 0.0
    return level, SIGMA_PER_MAD * float(np.median(differences)) / 2**0.5 if differences.size else 0.0


def finite_median(values: Floats) -> Floats:
    """Return the lower median of the finite values along the first axis, or NaN where there are none."""
    is_finite = np.isfinite(values)
    middle = np.maximum(np.count_nonzero(is_finite, axis=0) - 1, 0) // 2
    return np.take_along_axis(np.sort(np.where(is_finite, values, np.nan), axis=0), middle[None], axis=0)[0]


def find_peaks(pixels: Floats, noise: float, sign: int = 1, undersampled: bool = False) -> Peaks:
    """Find a sample of the stars and galaxies, at most one in each block of the frame.

    Parameters
    ----------
    pixels
        The frame, with NaN where it is blank.
    noise
        The standard deviation of its noise.
    sign
        -1 finds dark spots in place of bright ones.
    undersampled
        Whether light in three of a peak's neighbours is enough, as in an image that has been binned.
    """
    rows, columns = _candidates(pixels, sign)

    def around(radius: int) -> Floats:
        """Gather the values at the corners and the middles of the sides of a square, as (8, candidates)."""
        down, across = radius * np.array([[-1, -1, -1, 0, 0, 1, 1, 1], [-1, 0, 1, -1, 1, -1, 0, 1]])[..., None]
        values = pixels[(rows + down).clip(0, len(pixels) - 1), (columns + across).clip(0, pixels.shape[1] - 1)]
        return sign * values.astype(float)

    with np.errstate(invalid="ignore", over="ignore"):
        ring = np.concatenate([around(_RING_RADIUS), around(_RING_RADIUS - 2)])
        sky = finite_median(ring)
        # On a nebula or at a step, the scatter of the ring is what a peak has to stand out from.
        scatter = np.maximum(noise, SIGMA_PER_MAD * finite_median(abs(ring - sky)))
        height, neighbours = sign * pixels[rows, columns] - sky, around(1) - sky
        is_resolved = neighbours.min(0) > np.maximum(_NEIGHBOUR_SIGMAS * scatter, _NEIGHBOUR_SHARE * height)
        if undersampled:
            is_resolved = np.sort(neighbours, axis=0)[-3] > _PEAK_SIGMAS / 2 * scatter
        # A line or an edge is as bright on much of the ring.
        falls_off = ((ring - sky > height / 2).sum(0) <= _MOST_ON_RING) & (neighbours.max(0) <= height)
        is_peak = (height > _PEAK_SIGMAS * scatter) & is_resolved & falls_off
    order = np.flatnonzero(is_peak)[np.argsort(-height[is_peak], kind="stable")]
    return Peaks(rows[order], columns[order], sign * sky[order])


def _candidates(pixels: Floats, sign: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Find the most extreme pixel of each block, and keep those that stand out most from a pixel nearby."""
    side, (height, width) = _BLOCK_SIDE, pixels.shape
    if min(height, width) < side:
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    extreme = np.fmax if sign > 0 else np.fmin
    strips = [sign * extreme.reduce(pixels[first : first + side]) for first in range(0, height, side)]
    padded = np.pad(np.nan_to_num(strips, nan=-np.inf), ((0, 0), (0, -width % side)), constant_values=-np.inf)
    blocks = padded.reshape(len(strips), -1, side)
    columns = (blocks.argmax(2) + side * np.arange(blocks.shape[1])).ravel()
    tops = np.repeat(side * np.arange(len(strips)), blocks.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):
        contrast = blocks.max(2).ravel() - sign * pixels[tops, (columns + _RING_RADIUS) % width]
    best = np.argsort(-np.nan_to_num(contrast, nan=np.inf), kind="stable")
    best = best[np.isfinite(blocks.max(2).ravel()[best])][:_MOST_CANDIDATES]
    tops, columns = tops[best], columns[best]
    along = sign * pixels[(tops + np.arange(side)[:, None]).clip(max=height - 1), columns]
    rows = (tops + np.nan_to_num(along, nan=-np.inf).argmax(0)).clip(max=height - 1)
    return rows, columns
