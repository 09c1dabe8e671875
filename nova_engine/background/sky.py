"""Turning pixels in any unit into an S/N image, by subtracting the sky and dividing by its noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nova_engine.background.arrays import HOST, Array, Arrays
from nova_engine.background.level import cell_levels, level_mesh
from nova_engine.background.mesh import along_rows, cell_side, cells_of, interpolated, linear_weights, spline_weights
from nova_engine.background.noise import NOISE_LAG, Graininess, cell_variances, noise_mesh
from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.parallel import in_threads

# Beyond this, a pixel is a flag value or a fault, and would overflow single precision when squared.
LARGEST_SNR = 1e7
WIDEST_RANGE, NOISE_FREE_RANGE = 1e5, 1e3
"""No detector has a thousandth of its pixels above the first number of sigmas. A frame that does is a model with no
noise, and is given a noise that puts them at the second."""
_SAMPLE = 50_000


@dataclass(frozen=True)
class Sky:
    """An image in terms of its sky's level and noise."""

    snr_image: Floats
    """(pixels - level) / noise in single precision, NaN where blank."""
    noise_mesh: Floats
    """In multiples of `unit`."""
    unit: float

    @property
    def typical_noise(self) -> float:
        """The median noise of a pixel, in the pixels' own unit."""
        return float(np.median(self.noise_mesh)) * self.unit

    def noise_at(self, places: Ellipses) -> Floats:
        """Return the noise in the cell of each place, in the pixels' own unit. It is 1 on a frame that has none."""
        height, width = np.divide(self.noise_mesh.shape, self.snr_image.shape)
        cells = Ellipses.of(places.x * width - 0.5, places.y * height - 0.5)
        return cells.values_in(self.noise_mesh).astype(float) * self.unit if self.unit else np.ones(len(places))

    def scaled_noise(self, part: tuple[slice, slice]) -> Floats:
        """Return the noise at each pixel of a part of the image, in multiples of `unit`."""
        with np.errstate(divide="ignore"):  # A flat frame has no noise.
            return np.exp(interpolated(np.log(self.noise_mesh), self.snr_image.shape, part))


def blank_pixels(pixels: Floats) -> Mask:
    """Return the pixels that hold no data, being NaN, infinite, or part of an area padded with zeros."""
    padding = _padding(pixels)
    return ~np.isfinite(pixels) if padding is None else ~np.isfinite(pixels) | padding


def snr_image_of(pixels: Floats) -> Floats:
    return measure_sky(pixels).snr_image


def measure_sky(pixels: Floats, arrays: Arrays = HOST) -> Sky:
    """Measure the sky's level and noise. The S/N image stays on the device of `arrays`, and is 0 on a flat frame."""
    padding, xp = _padding(pixels), arrays.xp
    centre, unit, brightest, graininess = _scale_of(pixels, padding)
    if not unit or min(pixels.shape) <= NOISE_LAG:
        flat = np.where(blank_pixels(pixels), np.float32(np.nan), np.float32(0))
        return Sky(arrays.upload(flat), np.zeros((1, 1), np.float32), 0.0)
    cell = tuple(map(cell_side, pixels.shape))
    step = cell[0] * max(1, arrays.pixels_at_once // (cell[0] * pixels.shape[1]))
    strips = [slice(first, min(first + step, len(pixels))) for first in range(0, len(pixels), step)]
    scaled = xp.empty(pixels.shape, dtype=xp.float32, device=arrays.upload(np.empty(0, np.float32)).device)

    def survey(rows: slice) -> tuple[np.ndarray, ...]:
        part = pixels[rows] if padding is None else np.where(padding[rows], np.nan, pixels[rows])
        scaled[rows, :] = strip = _scaled(arrays.upload(part), centre, unit, arrays)
        cells = cells_of(strip, cell[0], cell[1], arrays)
        return *cell_levels(cells, arrays, graininess.block), *cell_variances(cells, graininess, arrays)

    levels, counts, variance, usable = map(np.concatenate, zip(*in_threads(survey, strips), strict=True))
    rows_of_cells = -(-len(pixels) // cell[0])
    level = level_mesh(levels, counts, rows_of_cells)
    noise = noise_mesh(variance, usable, rows_of_cells, graininess)
    if np.median(noise) * unit < brightest / WIDEST_RANGE:
        noise = np.full((1, 1), brightest / (NOISE_FREE_RANGE * unit), np.float32)
    # The noise falls steeply round a cluster's core, where straight lines between its values would overstate it.
    level_on, log_noise_on = (
        _map_of(mesh, weights, pixels.shape, arrays)
        for mesh, weights in ((level, spline_weights), (np.log(noise), linear_weights))
    )

    def apply(rows: slice) -> None:
        scaled[rows, :] = (scaled[rows, :] - level_on(rows)) / xp.exp(log_noise_on(rows))

    list(in_threads(apply, strips))
    return Sky(scaled, noise, unit)


def _map_of(
    mesh: Floats, weights: Callable[[int, int], Floats], shape: tuple[int, ...], arrays: Arrays
) -> Callable[[slice], Array]:
    """Return a function that gives a mesh's values on a strip of the frame."""
    down, across = map(weights, shape, mesh.shape, strict=True)
    uploaded = arrays.upload(along_rows(mesh, across))
    return lambda rows: arrays.product(arrays.upload(down[rows]), uploaded)


def _padding(pixels: Floats) -> Mask | None:
    sampled = pixels[::2, ::2] == 0
    if not (sampled[1:, 1:] & sampled[:-1, 1:] & sampled[1:, :-1] & sampled[:-1, :-1]).any():
        return None
    zero = pixels == 0
    padding = ndimage.maximum_filter(ndimage.minimum_filter(zero, 5), 5)
    # In an image of sparse photon counts, zero is a measurement, and lies between the counts as well.
    return None if (zero & ~padding).sum() > 0.3 * (~padding).sum() else padding


def _scale_of(pixels: Floats, padding: Mask | None) -> tuple[float, float, float, Graininess]:
    """Return a centre, a unit, the height of the bright pixels, and the graininess.

    Without the centre and the unit, single precision would lose a large pedestal, or values of 1e-20.
    """
    # From a sample, or from every pixel where that shows too little.
    for step in (max(NOISE_LAG, int((pixels.size / _SAMPLE) ** 0.5) | 1), 1):
        sample = pixels[::step, ::step].astype(float if step > 1 else pixels.dtype)
        sample[~np.isfinite(sample) if padding is None else ~np.isfinite(sample) | padding[::step, ::step]] = np.nan
        known = sample[~np.isnan(sample)]
        centre = float(np.median(known)) if known.size else 0.0
        away = abs(known - centre)
        unit = float(np.median(away) or away.mean(dtype=float)) if known.size else 0.0
        if unit and (away > 0).sum() > 100:
            break
    brightest = float(np.quantile(known - centre, 0.999)) if known.size else 0.0
    if brightest > LARGEST_SNR * unit / 100 and np.mean(away > 1e3 * unit) > 0.02:
        unit = brightest / NOISE_FREE_RANGE
    return centre, unit, brightest, Graininess.of(_scaled(sample, centre, unit or 1, HOST))


def _scaled(pixels: Array, centre: float, unit: float, arrays: Arrays) -> Array:
    xp = arrays.xp
    with np.errstate(over="ignore"):
        scaled = xp.clip((pixels - centre) / unit, -LARGEST_SNR, LARGEST_SNR)
    return xp.astype(xp.where(xp.isfinite(pixels), scaled, np.nan), xp.float32, copy=False)
