"""The errors and the quality of each source's fit, and whether it is wider than a star."""

import math

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
from nova_engine.geometry.matching import points_inside
from nova_engine.photometry.rendering import FLUX, PARAMETERS, SKY, Optics, X, Y, draw_star
from nova_engine.photometry.solver import (
    Models,
    Pixels,
    gather,
    invert,
    normal_equations,
    planes_of,
    weighted_sum,
)

_BLEND_REACH = 5.0
"""In sigmas. Stars further apart than this add under 2% to each other's errors."""
_LEAST_INDEPENDENCE = 1e-3
"""The error of a source that cannot be told from its neighbour is large, and finite."""


@njit(cache=True, nogil=True, fastmath=False, error_model="numpy")
def fit_errors(
    pixels: Pixels, models: Models, sources: Integers, freedom: Integers, noise: Floats, scratch: Floats
) -> Floats:
    """Return, for each source on its own, the error of its flux and its reduced chi-squared.

    `noise` is the true variance of each pixel, which need not be the one that the weights assume.
    """
    results = np.full((2, len(sources)), np.nan)
    covariance, pull = np.empty((PARAMETERS, PARAMETERS)), np.empty(PARAMETERS)
    for place, source in enumerate(sources):
        free, flux = freedom[source], models.parameters[source, FLUX]
        planes, residual, weights = planes_of(models, source), scratch[0], scratch[1]
        gather(pixels, models.windows[source], models.is_galaxy[source], residual, weights)
        normal_equations(models, source, free, planes, residual, weights, covariance, pull)
        if not invert(covariance, free):
            continue  # The source has no usable pixel.
        # What the priors leave open adds to the noise.
        variance = (covariance[FLUX, SKY] / models.prior_width[source, SKY]) ** 2
        for i in range(X, free):
            variance += (covariance[FLUX, i] / models.prior_width[source, i]) ** 2
            covariance[FLUX, i] *= max(flux, 0.0)
        left, right, bottom, top = models.windows[source]
        # How much the flux changes with each pixel's value.
        response = scratch[2][: planes.shape[1]]
        response[:] = 0
        for i in range(free):
            factor, plane = np.float32(covariance[FLUX, i]), planes[i]
            for at in range(len(response)):
                response[at] += factor * plane[at] * weights[at]
        of_pixels, chi2 = _noise_and_misfit(response, planes[FLUX], residual, weights, noise[bottom:top, left:right])
        results[0, place], results[1, place] = math.sqrt(variance + of_pixels), chi2
    return results


@njit(cache=True, nogil=True, error_model="numpy")
def _noise_and_misfit(
    response: Floats, shares: Floats, residual: Floats, weights: Floats, noise: Floats
) -> tuple[float, float]:
    """Return the variance that the pixels' noise gives a flux, and the reduced chi-squared under the source's light."""
    variance = misfit = light = 0.0
    at = np.uintp(0)
    for row in range(noise.shape[0]):
        for column in range(noise.shape[1]):
            if weights[at] > 0:
                variance += float(response[at]) ** 2 * noise[row, column]
                misfit += abs(shares[at]) * weights[at] * residual[at] ** 2
                light += abs(shares[at])
            at += np.uintp(1)
    return variance, misfit / light


@njit(cache=True, nogil=True, error_model="numpy")
def posterior_variances(pixels: Pixels, models: Models, galaxies: Integers, scratch: Floats) -> Floats:
    """Return the variance of each parameter of each galaxy, given its pixels and the priors."""
    variances = models.prior_width[galaxies] ** 2
    covariance, pull = np.empty((PARAMETERS, PARAMETERS)), np.empty(PARAMETERS)
    for place, source in enumerate(galaxies):
        gather(pixels, models.windows[source], True, scratch[0], scratch[1])
        planes = planes_of(models, source)
        normal_equations(models, source, PARAMETERS, planes, scratch[0], scratch[1], covariance, pull)
        if invert(covariance, PARAMETERS):
            for i in range(PARAMETERS):
                variances[place, i] = covariance[i, i]
    return variances


@njit(cache=True, nogil=True, fastmath=False, error_model="numpy")
def spreads(optics: Optics, pixels: Pixels, models: Models, sources: Integers, sigma: float, scratch: Floats) -> Floats:
    """Return how much wider than the PSF each source is, with the others subtracted, and the error of that.

    Blurring a star by a share t of its variance adds t sigma^2 / 2 times its Laplacian. The spread is that t, from a
    linear fit of the PSF and its Laplacian.
    """
    results = np.full((2, len(sources)), np.nan)
    for place, source in enumerate(sources):
        left, right, bottom, top = models.windows[source]
        width, height, flux = right - left, top - bottom, max(models.parameters[source, FLUX], models.lowest_flux)
        own, alone, weight = planes_of(models, source)[FLUX], scratch[0], scratch[1]
        gather(pixels, models.windows[source], models.is_galaxy[source], alone, weight)
        for at in range(len(own)):
            alone[at] += flux * own[at]
        star, laplacian = own, np.zeros(len(own), np.float32)
        if models.is_galaxy[source]:
            stamp = np.empty((Y + 1, height, width), np.float32)
            x, y = models.parameters[source, X] - left, models.parameters[source, Y] - bottom
            draw_star(optics, models.terms[source], x, y, stamp)
            star = stamp[FLUX].reshape(len(own))
        for row in range(1, height - 1):
            for at in range(row * width + 1, (row + 1) * width - 1):
                around = star[at - 1] + star[at + 1] + star[at - width] + star[at + width]
                laplacian[at] = (around - 4 * star[at]) * sigma**2 / 2
        norm, overlap = weighted_sum(star, star, weight), weighted_sum(star, laplacian, weight)
        curvature = weighted_sum(laplacian, laplacian, weight) - overlap**2 / norm
        flux = weighted_sum(star, alone, weight) / norm
        excess = (weighted_sum(laplacian, alone, weight) - flux * overlap) / curvature
        # A source that is lost in the noise has a spread that is finite, with a large error.
        flux = max(flux, 1 / np.sqrt(norm))
        results[0, place], results[1, place] = excess / flux, 1 / (flux * np.sqrt(curvature))
    return results


def blended_errors(seen: Ellipses, flux: Floats, error: Floats, position_freedom: Floats) -> Floats:
    """Return each source's flux error, raised by how hard the source is to tell from its neighbours.

    Each pair is taken as two Gaussians, whose fluxes and whose positions along the line between them are fitted.

    Parameters
    ----------
    seen
        The sources' adaptive moments.
    flux, error
        Their fluxes, and the errors that they would have alone. A source whose error is NaN gets NaN.
    position_freedom
        The share of what is known of each position that comes from the pixels. It is 0 for one that is held.
    """
    wanted = np.flatnonzero(~np.isnan(error))
    rows, second, _ = points_inside(seen[wanted].grown(_BLEND_REACH), seen.centres)
    first, second = (each[wanted[rows] != second] for each in (wanted[rows], second))
    moments, size = seen.moments, seen.size
    xx, yy, xy = moments[:, first] + moments[:, second]
    dx, dy = seen.x[first] - seen.x[second], seen.y[first] - seen.y[second]
    determinant = xx * yy - xy**2
    distance2 = (yy * dx**2 + xx * dy**2 - 2 * xy * dx * dy) / determinant
    overlap2 = 4 * (size[first] * size[second]) ** 2 / determinant * np.exp(-distance2)
    # These are the squared correlations of a flux with the other's flux and position, once its own position is free.
    own, other = position_freedom[first], position_freedom[second]
    moved = overlap2 * distance2 * own
    sideways = distance2 * other * (1 + overlap2 * own * (1 - distance2) / (1 - moved)) ** 2
    both_moved = overlap2 * own * other * (1 - distance2) ** 2 / (1 - moved)
    shared = overlap2 * (1 / (1 - moved) + sideways / (1 - both_moved).clip(_LEAST_INDEPENDENCE))
    excess = 1 / (1 - shared).clip(_LEAST_INDEPENDENCE) - 1
    # Where fluxes cannot be negative, a neighbour can take or give little more than its own.
    limit = np.where(other > 0, flux[second] ** 2 + error[first] ** 2, np.inf)
    return np.sqrt(error**2 + np.bincount(first, np.minimum(excess * error[first] ** 2, limit), len(seen)))
