"""The compiled fit of many overlapping sources, by block Gauss-Seidel iteration.

Each source in turn takes one Gauss-Newton step on the image less the models of all the others. A sweep so takes time
in proportion to the sources' pixels however crowded they are, and passes over the sources round which nothing changed.
Between drawings a source's model is linear in its parameters, and it is drawn again only once that is too inexact.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Floats, Integers, Mask
from nova_engine.photometry.layout import STRIP
from nova_engine.photometry.rendering import FLUX, LOG_RADIUS, PARAMETERS, SKY, Optics, X, Y, draw_galaxy, draw_star

FROZEN, FLUX_ONLY, STAR, GALAXY = 0, 2, 4, 8
"""How many of a source's parameters are free, from the first."""
STAR_MODEL_ERROR, GALAXY_MODEL_ERROR = 0.02, 0.1
"""The share of its light by which a pixel may differ from the model. This weighs the fit, and is in no error."""
CELL = 4
"""The side, in pixels, of the cells that record where the model has changed."""
_STAR_SETTLED, _GALAXY_SETTLED = 0.1, 0.03
"""A step that lowers chi-squared by less than this disturbs no source. Overlapping galaxies take smaller steps."""
_BOUND, _BOUND_STIFFNESS = 3.3, 1e6
"""No parameter strays further from its prior's mean than this many widths, beyond which the prior is far stiffer."""
_RUN = 1024
"""The number of pixels that are summed in single precision."""
_REDRAW = 2.0
"""A source is drawn again when its S/N times its squared move, in widths of the priors, exceeds this. The linear
model's flux is then out by about a tenth of its error."""
_LONGEST_STEP = 0.7
"""In widths of the prior. The linearised model is poor further out."""


class Pixels(NamedTuple):
    """The images of a fit. The weights take a pixel's variance to be `variance + per_light * model`."""

    light: Floats
    """Less the sky. It is zero where a pixel is unusable."""
    variance: Floats
    """Of the sky. It is zero where a pixel is unusable."""
    model: Floats
    per_light: float


class Models(NamedTuple):
    """The state of a fit, with a row for each source."""

    parameters: Floats
    prior_mean: Floats
    prior_width: Floats
    largest_log_radius: Floats
    """A galaxy that outgrew its window would be fitting the sky."""
    is_galaxy: Mask
    terms: Floats
    """The PSF's spatial terms at the source."""
    windows: Integers
    """The left, right, bottom and top of the pixels that the source is fitted on."""
    plane_counts: Integers
    """GALAXY for a source whose shape is fitted, and STAR for any other."""
    starts: Integers
    """Where its planes start in `stamps`."""
    stamps: Floats
    """For each source, a flattened plane of its window for each parameter: ones for SKY, the share of its flux in each
    pixel for FLUX, and the derivatives of that share for the others."""
    drawn_at: Floats
    """The parameters that those derivatives were worked out at."""
    lowest_flux: float
    """The model holds no flux lower than this, though the fitted flux may be."""


@njit(cache=True, nogil=True, inline="always")
def planes_of(models: Models, source: int) -> Floats:
    """Return a source's part of `stamps`, as (parameters, pixels)."""
    start, end, count = models.starts[source], models.starts[source + 1], models.plane_counts[source]
    return models.stamps[start:end].reshape(count, (end - start) // count)


@njit(cache=True, nogil=True)
def draw(optics: Optics, models: Models, source: int) -> None:
    """Work out a source's planes at its present parameters."""
    parameters, (left, right, bottom, top) = models.parameters[source], models.windows[source]
    planes = planes_of(models, source)
    planes[SKY] = 1
    stamp, x, y = planes.reshape(len(planes), top - bottom, right - left), parameters[X] - left, parameters[Y] - bottom
    if models.is_galaxy[source]:
        draw_galaxy(optics, models.terms[source], x, y, parameters, stamp)
    else:
        draw_star(optics, models.terms[source], x, y, stamp)
    for i in range(PARAMETERS):
        models.drawn_at[source, i] = parameters[i]


@njit(cache=True, nogil=True)
def draw_all(optics: Optics, models: Models, earlier: Models, unchanged: Mask) -> None:
    """Work out the planes of every source. Those that are `unchanged` are copied from an `earlier` layout."""
    for source in range(len(models.parameters)):
        if unchanged[source]:
            start, first = np.uintp(models.starts[source]), np.uintp(earlier.starts[source])
            for at in range(np.uintp(models.starts[source + 1]) - start):
                models.stamps[start + at] = earlier.stamps[first + at]
        else:
            draw(optics, models, source)


@njit(cache=True, nogil=True)
def cache_friendly(order: Integers, windows: Integers, shape: tuple[int, ...]) -> Integers:
    """Rearrange an order of sources to run strip by strip up an image, so that their pixels stay in the cache.

    Sources whose windows overlap keep their order, so a sweep has the same result.
    """
    latest, strips = np.zeros((shape[0] // CELL + 1, shape[1] // CELL + 1), np.int32), np.empty(len(order), np.int32)
    for place, source in enumerate(order):
        left, right, bottom, top = windows[source]
        cells = latest[bottom // CELL : top // CELL + 1, left // CELL : right // CELL + 1]
        cells[:] = strips[place] = max(cells.max(), bottom // STRIP)
    return order[np.argsort(strips, kind="mergesort")]


@njit(cache=True, nogil=True)
def add_models(image: Floats, models: Models, sources: Integers) -> None:
    """Add the present models of some sources to an image."""
    for source in sources:
        flux = max(models.parameters[source, FLUX], models.lowest_flux)
        _add(image, models.windows[source], planes_of(models, source)[FLUX], flux)


@njit(cache=True, nogil=True, fastmath=True)
def _add(image: Floats, window: Integers, stamp: Floats, factor: float) -> None:
    left, width, at = np.uintp(window[0]), np.uintp(window[1] - window[0]), np.uintp(0)
    for row in range(np.uintp(window[2]), np.uintp(window[3])):
        for column in range(width):
            image[row, left + column] += np.float32(factor) * stamp[at + column]
        at += width


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def gather(pixels: Pixels, window: Integers, is_galaxy: bool, residual: Floats, weight: Floats) -> None:
    """Copy the residual in a window to the start of a flat array, and work out its weights in another."""
    single, (light, sky_variance, model, per_light) = np.float32, pixels
    model_error = single(GALAXY_MODEL_ERROR if is_galaxy else STAR_MODEL_ERROR)
    left, width, at = np.uintp(window[0]), np.uintp(window[1] - window[0]), np.uintp(0)
    for row in range(np.uintp(window[2]), np.uintp(window[3])):
        for column in range(width):
            expected, noise = model[row, left + column], sky_variance[row, left + column]
            variance = noise + single(per_light) * max(expected, single(0)) + (model_error * expected) ** 2
            residual[at + column] = light[row, left + column] - expected
            weight[at + column] = single(1) / variance if noise > 0 else single(0)
        at += width


@njit(cache=True, nogil=True, fastmath=True)
def weighted_sum(first: Floats, second: Floats, weight: Floats) -> float:
    """Return the sum of the product of three flat arrays, over the length of the first."""
    total = 0.0
    # Single precision is twice as fast, and exact enough over a short run.
    for start in range(0, len(first), _RUN):
        run = np.float32(0)
        for pixel in range(np.uintp(start), np.uintp(min(start + _RUN, len(first)))):
            run += first[pixel] * weight[pixel] * second[pixel]
        total += float(run)
    return total


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _four_sums(first: Floats, planes: Floats, lowest: int, weight: Floats, sums: Floats) -> None:
    """Set four of `sums` to the `weighted_sum` of an array with each of four planes, in one pass over the pixels."""
    for plane in range(lowest, lowest + 4):
        sums[plane] = 0
    for start in range(0, planes.shape[1], _RUN):
        a = b = c = d = np.float32(0)
        for pixel in range(np.uintp(start), np.uintp(min(start + _RUN, planes.shape[1]))):
            weighted = first[pixel] * weight[pixel]
            a, b = a + weighted * planes[lowest, pixel], b + weighted * planes[lowest + 1, pixel]
            c, d = c + weighted * planes[lowest + 2, pixel], d + weighted * planes[lowest + 3, pixel]
        for plane, run in enumerate((a, b, c, d)):
            sums[lowest + plane] += run


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", inline="always")
def normal_equations(
    models: Models,
    source: int,
    free: int,
    planes: Floats,
    residual: Floats,
    weight: Floats,
    matrix: Floats,
    pull: Floats,
) -> None:
    """Fill the curvature and the downhill slope of chi-squared, with the priors, for the first `free` parameters."""
    flux = models.parameters[source, FLUX]
    for lowest in range(0, free, 4):
        _four_sums(residual, planes, lowest, weight, pull)
        for i in range(lowest, free):
            _four_sums(planes[i], planes, lowest, weight, matrix[i])
    for i in range(free):
        # The planes are for unit flux. A source with no flux has no position or shape.
        scale = 1.0 if i <= FLUX else max(flux, 0.0)
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = matrix[i, j] * scale * (1.0 if j <= FLUX else scale)
        pull[i] *= scale
    for i in range(free):
        pull[i] += (max(flux, models.lowest_flux) - flux) * matrix[i, FLUX]
    for i in range(free):
        if i != FLUX:
            width = models.prior_width[source, i]
            offset = (models.parameters[source, i] - models.prior_mean[source, i]) / width
            excess = math.copysign(max(abs(offset) - _BOUND, 0.0), offset) if i != SKY else 0.0
            if i == LOG_RADIUS and models.parameters[source, i] > models.largest_log_radius[source]:
                excess = (models.parameters[source, i] - models.largest_log_radius[source]) / width
            matrix[i, i] += (_BOUND_STIFFNESS if excess else 1.0) / width**2
            pull[i] -= (offset + _BOUND_STIFFNESS * excess) / width


@njit(cache=True, nogil=True, error_model="numpy")
def invert(matrix: Floats, size: int) -> bool:
    """Invert the top left corner of a symmetric matrix in place, and return whether it was positive definite.

    A call to LAPACK takes longer than the whole of a faint star's fit.
    """
    for k in range(size):
        pivot = matrix[k, k]
        if not pivot > 1e-30:
            return False
        matrix[k, k] = 1.0
        for j in range(size):
            matrix[k, j] /= pivot
        for i in range(size):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
    return True


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def sweep(
    optics: Optics, pixels: Pixels, models: Models, order: Integers, freedom: Integers, sweeps: int, scratch: Floats
) -> None:
    """Step each source of `order` up to `sweeps` times, with as many free parameters as its `freedom` gives.

    `scratch` has three rows, each as long as the largest window.
    """
    matrix, pull, step = np.empty((PARAMETERS, PARAMETERS)), np.empty(PARAMETERS), np.empty(PARAMETERS)
    residual, weight, change = scratch[0], scratch[1], scratch[2]
    disturbed_in = np.zeros((pixels.model.shape[0] // CELL + 1, pixels.model.shape[1] // CELL + 1), np.int32)
    for number in range(sweeps):
        for source in order:
            free, window = freedom[source], models.windows[source]
            left, right, bottom, top = window[0], window[1], window[2], window[3]
            if free == FROZEN or disturbed_in[(bottom + top) // (2 * CELL), (left + right) // (2 * CELL)] < number:
                continue
            parameters, planes = models.parameters[source], planes_of(models, source)
            gather(pixels, window, models.is_galaxy[source], residual, weight)
            normal_equations(models, source, free, planes, residual, weight, matrix, pull)
            snr = max(parameters[FLUX], 0.0) * math.sqrt(max(matrix[FLUX, FLUX], 0.0))
            # The sky under a source is fitted afresh at each step, so what it gains is no sign of a change.
            gain, longest = -(pull[SKY] ** 2) / matrix[SKY, SKY], 0.0
            if not invert(matrix, free):
                continue
            for i in range(free):
                step[i] = 0.0
                for j in range(free):
                    step[i] += matrix[i, j] * pull[j]
                gain += step[i] * pull[i]
                if i > FLUX:
                    longest = max(longest, abs(step[i]) / models.prior_width[source, i])
            # The limit tightens, so that a source that no model suits comes to rest too.
            share = 1 / max(1.0, longest * (1 + number / 4) / _LONGEST_STEP)

            flux, moved = np.float32(max(parameters[FLUX], models.lowest_flux)), 0.0
            for pixel in range(planes.shape[1]):
                change[pixel] = -flux * planes[FLUX, pixel]
            parameters[FLUX] += share * step[FLUX]
            for i in range(X, free):
                parameters[i] += share * step[i]
                moved += ((parameters[i] - models.drawn_at[source, i]) / models.prior_width[source, i]) ** 2
                for pixel in range(planes.shape[1]):
                    planes[FLUX, pixel] += np.float32(share * step[i]) * planes[i, pixel]
            if moved * snr > _REDRAW:
                draw(optics, models, source)
                gain = math.inf
            flux = np.float32(max(parameters[FLUX], models.lowest_flux))
            for pixel in range(planes.shape[1]):
                change[pixel] += flux * planes[FLUX, pixel]
            _add(pixels.model, window, change, 1.0)

            if gain > (_GALAXY_SETTLED if models.is_galaxy[source] else _STAR_SETTLED):
                # A source's outskirts hardly change, so the outer part of its window is left at rest.
                dx, dy = (right - left) // 6, (top - bottom) // 6
                for row in range((bottom + dy) // CELL, (top - dy) // CELL + 1):
                    for column in range((left + dx) // CELL, (right - dx) // CELL + 1):
                        disturbed_in[row, column] = number + 1
