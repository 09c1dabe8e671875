"""The compiled fit of many overlapping sources, by block Gauss-Seidel iteration.

Each source in turn takes one Gauss-Newton step on the image less the models of all the others. A sweep so takes time
in proportion to the sources' pixels however crowded they are, and passes over the sources round which nothing changed.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Floats, Integers, Mask
from nova_engine.photometry.rendering import FLUX, PARAMETERS, SKY, Optics, X, draw_galaxy, draw_star

FROZEN, FLUX_ONLY, STAR, GALAXY = 0, 2, 4, 8
"""How many of a source's parameters are free, from the first."""
STAR_MODEL_ERROR, GALAXY_MODEL_ERROR = 0.02, 0.1
"""The share of its light by which a pixel may differ from the model. This weighs the fit, and is in no error."""
CELL = 4
"""The side, in pixels, of the cells that record where the model has changed."""
_SETTLED = 0.03
"""A step that lowers chi-squared by less than this disturbs no source."""
_BOUND, _BOUND_STIFFNESS = 3.3, 1e6
"""No parameter strays further from its prior's mean than this many widths, beyond which the prior is far stiffer."""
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
    is_galaxy: Mask
    terms: Floats
    """The PSF's spatial terms at the source."""
    windows: Integers
    """The left, right, bottom and top of the pixels that the source is fitted on."""
    starts: Integers
    """Where its window starts in `stamps`."""
    stamps: Floats
    """The share of each source's flux in each pixel of its window."""
    lowest_flux: float
    """The model holds no flux lower than this, though the fitted flux may be."""


@njit(cache=True, nogil=True, fastmath=True)
def draw(optics: Optics, models: Models, source: int, planes: Floats) -> None:
    """Fill the planes of a source's stamp, at its present parameters."""
    parameters, (left, right, bottom, top) = models.parameters[source], models.windows[source]
    stamp = planes.reshape(len(planes), top - bottom, right - left)
    x, y = parameters[X] - left, parameters[X + 1] - bottom
    if models.is_galaxy[source]:
        draw_galaxy(optics, models.terms[source], x, y, parameters, stamp)
    else:
        draw_star(optics, models.terms[source], x, y, stamp)


@njit(cache=True, nogil=True, fastmath=True)
def add_stamps(image: Floats, models: Models, sources: Integers) -> None:
    """Add the present models of some sources to an image."""
    for source in sources:
        _add(image, models, source, max(models.parameters[source, FLUX], models.lowest_flux))


@njit(cache=True, nogil=True, fastmath=True)
def _add(image: Floats, models: Models, source: int, flux: float) -> None:
    left, right, bottom, top = models.windows[source]
    for row in range(bottom, top):
        line, stamp = image[row, left:right], models.stamps[models.starts[source] + (row - bottom) * (right - left) :]
        for column in range(right - left):
            line[column] += flux * stamp[column]


@njit(cache=True, nogil=True, fastmath=True)
def draw_stamps(optics: Optics, models: Models, sources: Integers, scratch: Floats) -> None:
    """Work out the stamps of some sources."""
    for source in sources:
        stamp = models.stamps[models.starts[source] : models.starts[source + 1]]
        planes = planes_of(scratch, len(stamp))
        draw(optics, models, source, planes)
        for pixel in range(len(stamp)):
            stamp[pixel] = planes[FLUX, pixel]


TARGET, WEIGHT, PLANES = PARAMETERS, PARAMETERS + 1, PARAMETERS + 2
"""Two more planes of the scratch space, after the derivatives: the image less the other sources, and its weights."""


@njit(cache=True, nogil=True)
def planes_of(scratch: Floats, pixels: int) -> Floats:
    """Return the start of the scratch space, as the planes of a stamp."""
    return scratch[: PLANES * pixels].reshape(PLANES, pixels)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def gather(pixels: Pixels, models: Models, source: int, planes: Floats) -> None:
    """Fill the planes SKY, FLUX, TARGET and WEIGHT from the images and the source's stamp."""
    left, right, bottom, top = models.windows[source]
    flux = max(models.parameters[source, FLUX], models.lowest_flux)
    model_error = GALAXY_MODEL_ERROR if models.is_galaxy[source] else STAR_MODEL_ERROR
    stamp, at = models.stamps[models.starts[source] :], np.uintp(0)
    for row in range(np.uintp(bottom), np.uintp(top)):
        for column in range(np.uintp(left), np.uintp(right)):
            model, sky_variance = pixels.model[row, column], pixels.variance[row, column]
            variance = sky_variance + pixels.per_light * max(model, 0) + (model_error * model) ** 2
            planes[SKY, at] = 1.0
            planes[FLUX, at] = stamp[at]
            planes[TARGET, at] = pixels.light[row, column] - model + flux * stamp[at]
            planes[WEIGHT, at] = 1 / variance if sky_variance > 0 else 0.0
            at += np.uintp(1)


@njit(cache=True, nogil=True, fastmath=True)
def weighted_sum(planes: Floats, first: int, second: int) -> float:
    """Return the weighted sum of the product of two planes."""
    total = 0.0
    for pixel in range(planes.shape[1]):
        total += planes[first, pixel] * planes[second, pixel] * planes[WEIGHT, pixel]
    return total


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def normal_equations(models: Models, source: int, free: int, planes: Floats, matrix: Floats, pull: Floats) -> None:
    """Fill the curvature and the downhill slope of chi-squared, with the priors, for the first `free` parameters."""
    flux = models.parameters[source, FLUX]
    for i in range(free):
        # The planes are for unit flux. A source with no flux has no position or shape.
        scale = 1.0 if i <= FLUX else max(flux, 0.0)
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = weighted_sum(planes, i, j) * scale * (1.0 if j <= FLUX else scale)
        pull[i] = scale * weighted_sum(planes, i, TARGET)
    for i in range(free):
        pull[i] -= flux * matrix[i, FLUX]
    for i in range(free):
        if i != FLUX:
            width = models.prior_width[source, i]
            offset = (models.parameters[source, i] - models.prior_mean[source, i]) / width
            excess = math.copysign(max(abs(offset) - _BOUND, 0.0), offset)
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
    """Step each source of `order` up to `sweeps` times, with as many free parameters as its `freedom` gives."""
    matrix, pull, step = np.empty((PARAMETERS, PARAMETERS)), np.empty(PARAMETERS), np.empty(PARAMETERS)
    disturbed_in = np.zeros((pixels.model.shape[0] // CELL + 1, pixels.model.shape[1] // CELL + 1), np.int32)
    for number in range(sweeps):
        for source in order:
            free, parameters = freedom[source], models.parameters[source]
            left, right, bottom, top = models.windows[source]
            if free == FROZEN or disturbed_in[(bottom + top) // (2 * CELL), (left + right) // (2 * CELL)] < number:
                continue
            stamp = models.stamps[models.starts[source] : models.starts[source + 1]]
            planes = planes_of(scratch, len(stamp))
            gather(pixels, models, source, planes)
            if free > FLUX_ONLY:
                draw(optics, models, source, planes)
            normal_equations(models, source, free, planes, matrix, pull)
            if not invert(matrix, free):
                continue
            gain, longest = 0.0, 0.0
            for i in range(free):
                step[i] = 0.0
                for j in range(free):
                    step[i] += matrix[i, j] * pull[j]
                gain += step[i] * pull[i]
                if i > FLUX:
                    longest = max(longest, abs(step[i]) / models.prior_width[source, i])
            # The limit tightens, so that a source that no model suits comes to rest too.
            share = 1 / max(1.0, longest * (1 + number / 4) / _LONGEST_STEP)

            _add(pixels.model, models, source, -max(parameters[FLUX], models.lowest_flux))
            parameters[FLUX] += share * step[FLUX]
            for i in range(X, free):
                parameters[i] += share * step[i]
                for pixel in range(len(stamp)):
                    planes[FLUX, pixel] += share * step[i] * planes[i, pixel]
            for pixel in range(len(stamp)):
                stamp[pixel] = planes[FLUX, pixel]
            _add(pixels.model, models, source, max(parameters[FLUX], models.lowest_flux))

            if gain > _SETTLED:
                # A source's outskirts hardly change, so the outer part of its window is left at rest.
                dx, dy = (right - left) // 6, (top - bottom) // 6
                for row in range((bottom + dy) // CELL, (top - dy) // CELL + 1):
                    for column in range((left + dx) // CELL, (right - dx) // CELL + 1):
                        disturbed_in[row, column] = number + 1
