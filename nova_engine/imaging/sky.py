"""From pixels in any unit to significance: the sky taken off, and the noise scaled to one."""

from dataclasses import dataclass

import numpy as np
import sep
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats, Mask

MESH = 64
# Resampling correlates adjacent pixels, so noise is measured between pixels this far apart.
NOISE_LAG = 2
# Beyond this, a pixel is a flag value or a fault, and would overflow single precision when squared.
LARGEST_SIGNIFICANCE = 1e7
_CLIP, _FEWEST_SAMPLES, _ROWS_AT_ONCE = 3.5, 100, 128


def blank_pixels(pixels: Floats) -> Mask:
    """Pixels that hold no data: NaN, infinite, or part of an area padded with zeros."""
    blank, zero = ~np.isfinite(pixels), pixels == 0
    sampled = zero[::2, ::2]
    if not (sampled[1:, 1:] & sampled[:-1, 1:] & sampled[1:, :-1] & sampled[:-1, :-1]).any():
        return blank
    padding = ndimage.maximum_filter(ndimage.minimum_filter(zero, 5), 5)
    # In an image of sparse photon counts, zero is a measurement, and lies between the counts as well.
    counts_photons = (zero & ~padding).sum() > 0.3 * (~padding).sum()
    return blank if counts_photons else blank | padding


@dataclass(frozen=True)
class Sky:
    """An image in terms of its sky's level and noise."""

    significance: Floats
    """(pixels - level) / noise in single precision, NaN where blank."""
    noise_mesh: Floats
    """In multiples of `unit`."""
    unit: float

    def scaled_noise(self, part: tuple[slice, slice]) -> Floats:
        """At each pixel of a part of the image, in multiples of `unit`."""
        return _spread(self.noise_mesh, self.significance.shape, part)


def significance(pixels: Floats) -> Floats:
    return measure_sky(pixels).significance


def measure_sky(pixels: Floats) -> Sky:
    """A frame with no noise to measure has a significance of zero."""
    blank = blank_pixels(pixels)
    scaled, unit = _to_unit_scale(pixels, blank)
    if not unit or min(pixels.shape) <= NOISE_LAG:
        return Sky(np.where(blank, np.float32(np.nan), np.float32(0)), np.zeros((1, 1), np.float32), 0.0)
    mask = np.ascontiguousarray(blank) if blank.any() else None
    level = sep.Background(scaled, mask=mask, bw=MESH, bh=MESH)
    if mask is not None:
        scaled[mask] = np.nan
    noise = _noise_mesh(scaled)
    level.subfrom(scaled)
    for rows in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(scaled), _ROWS_AT_ONCE)):
        scaled[rows] /= _spread(noise, scaled.shape, (rows, slice(None)))
    return Sky(scaled, noise, unit)


def _to_unit_scale(pixels: Floats, blank: Mask) -> tuple[Floats, float]:
    """SEP works in single precision, which would lose a large pedestal or units of 1e-20."""
    sampled = slice(None, None, max(1, pixels.size // 50_000) | 1)
    sample = pixels.flat[sampled][~blank.flat[sampled]]
    sample = (sample if sample.size > 100 else pixels[~blank]).astype(float)
    if not sample.size:
        return pixels, 0.0
    centre = float(np.median(sample))
    unit = float(np.median(np.abs(sample - centre)) or np.abs(pixels[~blank] - centre).mean(dtype=float))
    scaled = np.zeros(pixels.shape, np.float32)
    if unit:
        for rows in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(scaled), _ROWS_AT_ONCE)):
            with np.errstate(over="ignore"):
                part = ((pixels[rows] - centre) / unit).clip(-LARGEST_SIGNIFICANCE, LARGEST_SIGNIFICANCE)
            np.copyto(scaled[rows], part, where=~blank[rows])
    return scaled, unit


def _noise_mesh(image: Floats) -> Floats:
    """In each cell, the clipped scatter of a mixed difference of four pixels, where those four are darkest.

    The difference cancels gradients, stripes and most of a nebula. For noise alone it is independent of the four
    pixels' sum, so choosing by the sum avoids the stars of a crowded field without biasing an empty one.
    """
    grid = image[::NOISE_LAG, ::NOISE_LAG]
    rising, falling = grid[:-1, :-1] + grid[1:, 1:], grid[:-1, 1:] + grid[1:, :-1]
    difference, level = _cells(np.abs(rising - falling) / 2), _cells(rising + falling)
    usable = (~np.isnan(level)).sum(-1)
    if not usable.any():
        return np.ones((1, 1), np.float32)
    ties = (difference == 0).sum() / usable.sum()
    if ties > 0.5:
        # Sparse counts: clipping would leave only the zeros, so one count stands for the noise.
        steps = difference[difference > 0]
        return np.full((1, 1), np.median(steps) if steps.size else 1, np.float32)
    # With only a few counts in a pixel, the darkest hold none and show no scatter.
    darkest = np.maximum(usable // (1 if ties > 0.2 else 4), np.minimum(usable, _FEWEST_SAMPLES)) - 1
    chosen = level <= np.take_along_axis(np.sort(level), darkest.clip(0)[..., None], -1)
    squares = np.where(chosen, difference, 0) ** 2
    variance = (np.sqrt(squares).sum(-1) / chosen.sum(-1).clip(1)) ** 2 * np.pi / 2
    for _ in range(3):
        kept = chosen & (squares <= _CLIP**2 * variance[..., None].astype(np.float32))
        variance = (squares * kept).sum(-1) / kept.sum(-1).clip(1)
    measured = (usable >= 0.2 * usable.max()) & (variance > 0)
    if not measured.any():
        return np.ones((1, 1), np.float32)
    nearest = ndimage.distance_transform_edt(~measured, return_distances=False, return_indices=True)
    mesh = ndimage.median_filter(np.sqrt(variance)[tuple(nearest)], 3, mode="nearest")
    return np.maximum(mesh, 0.3 * np.median(mesh)).astype(np.float32)


def _cells(samples: Floats) -> Floats:
    """As (rows, columns, samples) of cells of about `MESH` pixels, filled up with NaN."""
    counts = [max(1, round(side * NOISE_LAG / MESH)) for side in samples.shape]
    sides = [-(-side // count) for side, count in zip(samples.shape, counts, strict=True)]
    spare = [(0, count * side - had) for count, side, had in zip(counts, sides, samples.shape, strict=True)]
    padded = np.pad(samples, spare, constant_values=np.nan)
    return padded.reshape(counts[0], sides[0], counts[1], sides[1]).swapaxes(1, 2).reshape(*counts, -1)


def _spread(mesh: Floats, shape: tuple[int, ...], part: tuple[slice, slice]) -> Floats:
    """Interpolate between the centres of the cells."""
    for axis, chosen in enumerate(part):
        cells = mesh.shape[axis]
        place = ((np.arange(shape[axis])[chosen] + 0.5) * cells / shape[axis] - 0.5).clip(0, cells - 1)
        before = place.astype(int)
        share = np.expand_dims(place - before, 1 - axis).astype(np.float32)
        mesh = mesh.take(before, axis) * (1 - share) + mesh.take(np.minimum(before + 1, cells - 1), axis) * share
    return mesh
