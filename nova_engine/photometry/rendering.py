"""Compiled drawing of one star or galaxy on a stamp, with its derivatives by each of its parameters.

numba's cache notices changes only to the file of the function that is called. After editing this file, delete the
`__pycache__` beside it.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Floats
from nova_engine.photometry.mixtures import CONCENTRATIONS, SERSIC_VARIANCES
from nova_engine.psf.stamps import evaluate_stamp

SKY, FLUX, X, Y, LOG_RADIUS, E1, E2, CONCENTRATION = range(8)
"""A source's parameters, which are also the planes of its stamp.

SKY is a constant under the source. The half-light ellipse has the moments
R^2 [[s + E1, E2], [E2, s - E1]], where s^2 = 1 + E1^2 + E2^2, so that every value gives a valid ellipse.
"""
PARAMETERS = 8
_GAUSSIAN_REACH = 4.2
"""In sigmas. A Gaussian has 0.015% of its flux further out."""
_UNRESOLVED = 0.3
"""Components with less than this share of the variance of the PSF's core are drawn as one."""


class Optics(NamedTuple):
    """The tables that stars and galaxies are drawn from."""

    basis: Floats
    oversampling: int
    psf_moments: Floats
    psf_shares: Floats
    sersic_shares: Floats


@njit(cache=True, nogil=True, fastmath=True)
def draw_star(optics: Optics, terms: Floats, x: float, y: float, planes: Floats) -> None:
    """Fill the planes FLUX, X and Y with a star of unit flux at (x, y) on the stamp."""
    evaluate_stamp(optics.basis, optics.oversampling, terms, x, y, planes[FLUX : Y + 1])


@njit(cache=True, nogil=True, fastmath=True)
def draw_galaxy(optics: Optics, terms: Floats, x: float, y: float, parameters: Floats, planes: Floats) -> None:
    """Fill every plane but SKY with a galaxy of unit flux at (x, y) on the stamp."""
    e1, e2, squared_radius = parameters[E1], parameters[E2], math.exp(2 * parameters[LOG_RADIUS])
    s = math.sqrt(1 + e1 * e1 + e2 * e2)
    shape = (squared_radius * (s + e1), squared_radius * (s - e1), squared_radius * e2)
    core = (optics.psf_moments[0, 0] + optics.psf_moments[0, 1]) / 2
    components = _components(optics.sersic_shares, parameters[CONCENTRATION], _UNRESOLVED * core / (s * squared_radius))

    # Three Gaussians miss the PSF's fine detail. It is put back for the light that is compact enough to show it, so
    # that a galaxy of no size is exactly a star.
    compact = 0.0
    for k in range(len(components)):
        compact += components[k, 1] / (1 + components[k, 0] * squared_radius / core) ** 2
    draw_star(optics, terms, x, y, planes)
    flat = planes.reshape(len(planes), -1)
    for plane in range(FLUX, PARAMETERS):
        for pixel in range(flat.shape[1]):
            flat[plane, pixel] = compact * flat[plane, pixel] if plane <= Y else 0.0

    for j in range(len(optics.psf_moments)):
        share = 0.0
        for term in range(len(terms)):
            share += terms[term] * optics.psf_shares[term, j]
        _add_gaussian(planes, x, y, optics.psf_moments[j], shape, 0.0, -compact * share, 0.0)
        for k in range(len(components)):
            variance, flux, slope = components[k, 0], share * components[k, 1], share * components[k, 2]
            _add_gaussian(planes, x, y, optics.psf_moments[j], shape, variance, flux, slope)

    for pixel in range(flat.shape[1]):
        by_xx, by_yy, by_xy = flat[LOG_RADIUS, pixel], flat[E1, pixel], flat[E2, pixel]
        flat[LOG_RADIUS, pixel] = 2 * (shape[0] * by_xx + shape[1] * by_yy + shape[2] * by_xy)
        flat[E1, pixel] = squared_radius * (e1 / s * (by_xx + by_yy) + by_xx - by_yy)
        flat[E2, pixel] = squared_radius * (e2 / s * (by_xx + by_yy) + by_xy)


@njit(cache=True, nogil=True, fastmath=True)
def _components(table: Floats, concentration: float, unresolved: float) -> Floats:
    """Return rows of a Sersic profile's Gaussians: the variance, the flux, and the flux's slope by concentration."""
    spacing = CONCENTRATIONS[1] - CONCENTRATIONS[0]
    place = min(max((concentration - CONCENTRATIONS[0]) / spacing, 0.0), len(table) - 1.001)
    row = int(place)
    components, count = np.zeros((len(SERSIC_VARIANCES), 3)), 0
    for k in range(len(SERSIC_VARIANCES)):
        rise = table[row + 1, k] - table[row, k]
        flux = table[row, k] + (place - row) * rise
        if flux > 0:
            if count == 0 or SERSIC_VARIANCES[k] > unresolved:
                count += 1
            last = components[count - 1]
            last[0] = (last[0] * last[1] + SERSIC_VARIANCES[k] * flux) / (last[1] + flux)
            last[1] += flux
            last[2] += rise / spacing
    return components[:count]


@njit(cache=True, nogil=True, fastmath=True)
def _add_gaussian(
    planes: Floats,
    x: float,
    y: float,
    blur: Floats,
    shape: tuple[float, float, float],
    variance: float,
    flux: float,
    slope: float,
) -> None:
    """Add the Gaussian whose moments are `blur + variance * shape`.

    The planes LOG_RADIUS, E1 and E2 receive its derivatives by the xx, yy and xy of `shape`.
    """
    xx, yy, xy = blur[0] + variance * shape[0], blur[1] + variance * shape[1], blur[2] + variance * shape[2]
    determinant = xx * yy - xy * xy
    a, b, c = yy / determinant, -xy / determinant, xx / determinant
    peak, decay = 1 / (2 * math.pi * math.sqrt(determinant)), math.exp(-a)
    height = _GAUSSIAN_REACH * math.sqrt(yy)
    for row in range(max(math.ceil(y - height), 0), min(math.floor(y + height) + 1, planes.shape[1])):
        dy = row - y
        middle, width = x + dy * xy / yy, math.sqrt(max(_GAUSSIAN_REACH**2 - dy * dy / yy, 0.0) / a)
        first = max(math.ceil(middle - width), 0)
        u, v = a * (first - x) + b * dy, b * (first - x) + c * dy
        # Along a row, the ratio of each value to the last falls by a constant factor, which spares the exponentials.
        value, ratio = peak * math.exp(-(u * (first - x) + v * dy) / 2), math.exp(-u - a / 2)
        for column in range(first, min(math.floor(middle + width) + 1, planes.shape[2])):
            light, at = flux * value, np.uintp(column)
            planes[FLUX, row, at] += light
            planes[X, row, at] += light * u
            planes[Y, row, at] += light * v
            planes[LOG_RADIUS, row, at] += light * variance * (u * u - a) / 2
            planes[E1, row, at] += light * variance * (v * v - c) / 2
            planes[E2, row, at] += light * variance * (u * v - b)
            planes[CONCENTRATION, row, at] += slope * value
            value, ratio, u, v = value * ratio, ratio * decay, u + a, v + b
