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
_NEGLIGIBLE = 1e-3
"""A Gaussian with less of the PSF's flux than this is left out."""
_UNRESOLVED = 0.2
"""Components with less than this share of the variance of the PSF's core are drawn as one."""
_ALIKE = 0.5
"""The same for the PSF's Gaussians, against the variance of a component. It changes a galaxy's peak by about 0.1%."""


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
    """Fill every plane but SKY with a galaxy of unit flux at (x, y) on the stamp.

    Given fewer planes than parameters, it draws the plane FLUX alone in full, which serves a galaxy that is held.
    """
    e1, e2, squared_radius = parameters[E1], parameters[E2], math.exp(2 * parameters[LOG_RADIUS])
    s = math.sqrt(1 + e1 * e1 + e2 * e2)
    shape, core = shape_moments(parameters), (optics.psf_moments[0, 0] + optics.psf_moments[0, 1]) / 2
    components = sersic_components(optics.sersic_shares, parameters, _UNRESOLVED * core / (s * squared_radius))

    # Three Gaussians miss the PSF's fine detail. It is put back for the light that is compact enough to show it, so
    # that a galaxy of no size is exactly a star.
    compact = 0.0
    for k in range(len(components)):
        compact += components[k, 1] / (1 + components[k, 0] * squared_radius / core) ** 2
    draw_star(optics, terms, x, y, planes)
    flat, (height, width) = planes.reshape(len(planes), -1), planes.shape[1:]
    for plane in range(FLUX, len(planes)):
        for pixel in range(flat.shape[1]):
            flat[plane, pixel] = np.float32(compact) * flat[plane, pixel] if plane <= Y else np.float32(0)

    offsets = np.empty((2, height * width), np.float32)
    for row in range(height):
        for column in range(width):
            offsets[0, row * width + column], offsets[1, row * width + column] = column - x, row - y
    components[0, 0], components[0, 1] = 0.0, -compact
    psf, narrowest = _psf_gaussians(optics, terms), squared_radius * (s - math.hypot(e1, e2))
    for variance, own_flux, own_slope in components:
        psf = _merged_under(psf, variance * narrowest)
        for share, xx, yy, xy in psf:
            if abs(share) < _NEGLIGIBLE:
                continue
            flux, slope = share * own_flux, share * own_slope
            moments = xx + variance * shape[0], yy + variance * shape[1], xy + variance * shape[2]
            reach = _GAUSSIAN_REACH * math.sqrt(moments[1])
            first, end = max(math.ceil(y - reach), 0) * width, min(math.floor(y + reach) + 1, height) * width
            _add_gaussian(flat, offsets, first, max(first, end), moments, variance, flux, slope)

    for pixel in range(flat.shape[1] if len(planes) == PARAMETERS else 0):
        by_xx, by_yy, by_xy = flat[LOG_RADIUS, pixel], flat[E1, pixel], flat[E2, pixel]
        flat[LOG_RADIUS, pixel] = 2 * (shape[0] * by_xx + shape[1] * by_yy + shape[2] * by_xy)
        flat[E1, pixel] = squared_radius * (e1 / s * (by_xx + by_yy) + by_xx - by_yy)
        flat[E2, pixel] = squared_radius * (e2 / s * (by_xx + by_yy) + by_xy)


@njit(cache=True, nogil=True, fastmath=True)
def _psf_gaussians(optics: Optics, terms: Floats) -> Floats:
    """Return the flux, xx, yy and xy of each Gaussian of the PSF at one place, narrowest first."""
    gaussians = np.zeros((len(optics.psf_moments), 4))
    for row in range(len(gaussians)):
        for term in range(len(terms)):
            gaussians[row, 0] += terms[term] * optics.psf_shares[term, row]
        for moment in range(3):
            gaussians[row, 1 + moment] = optics.psf_moments[row, moment]
    return gaussians


@njit(cache=True, nogil=True, fastmath=True)
def _merged_under(psf: Floats, variance: float) -> Floats:
    """Merge in place the PSF's Gaussians that look alike once they are blurred by this variance. Return those left."""
    while len(psf) > 1 and min(psf[0, 0], psf[1, 0]) > 0 and (psf[1, 1] + psf[1, 2]) / 2 < _ALIKE * variance:
        psf[1, 0] += psf[0, 0]
        for moment in range(1, 4):
            psf[1, moment] += (psf[0, moment] - psf[1, moment]) * psf[0, 0] / psf[1, 0]
        psf = psf[1:]
    return psf


@njit(cache=True, nogil=True, fastmath=True)
def shape_moments(parameters: Floats) -> tuple[float, float, float]:
    """Return the xx, yy and xy of a galaxy's half-light ellipse."""
    e1, e2, squared_radius = parameters[E1], parameters[E2], math.exp(2 * parameters[LOG_RADIUS])
    s = math.sqrt(1 + e1 * e1 + e2 * e2)
    return squared_radius * (s + e1), squared_radius * (s - e1), squared_radius * e2


@njit(cache=True, nogil=True, fastmath=True)
def sersic_components(table: Floats, parameters: Floats, unresolved: float) -> Floats:
    """Return a row of zeros, and then for each of a profile's Gaussians its variance, flux and flux's derivative."""
    spacing = CONCENTRATIONS[1] - CONCENTRATIONS[0]
    place = min(max((parameters[CONCENTRATION] - CONCENTRATIONS[0]) / spacing, 0.0), len(table) - 1.001)
    row = int(place)
    components, count = np.zeros((len(SERSIC_VARIANCES) + 1, 3)), 1
    for k in range(len(SERSIC_VARIANCES)):
        rise = table[row + 1, k] - table[row, k]
        flux = table[row, k] + (place - row) * rise
        if flux > 0:
            if count == 1 or SERSIC_VARIANCES[k] > unresolved:
                count += 1
            last = components[count - 1]
            last[0] = (last[0] * last[1] + SERSIC_VARIANCES[k] * flux) / (last[1] + flux)
            last[1] += flux
            last[2] += rise / spacing
    return components[:count]


@njit(cache=True, nogil=True, fastmath=True)
def _add_gaussian(
    planes: Floats,
    offsets: Floats,
    first: int,
    end: int,
    moments: tuple[float, float, float],
    variance: float,
    flux: float,
    slope: float,
) -> None:
    """Add a Gaussian to the pixels from `first` to `end` of flattened planes.

    Its moments are the PSF's plus `variance` times the galaxy's. The planes LOG_RADIUS, E1 and E2 receive its
    derivatives by the galaxy's xx, yy and xy. The loop is all in single precision, so that it is vectorised.
    """
    single, (xx, yy, xy) = np.float32, moments
    determinant = xx * yy - xy * xy
    a, b, c = single(yy / determinant), single(-xy / determinant), single(xx / determinant)
    peak = 1 / (2 * math.pi * math.sqrt(determinant))
    height, rise, spread = single(peak * flux), single(peak * slope), single(peak * flux * variance / 2)
    if len(planes) < PARAMETERS:
        for at in range(np.uintp(first), np.uintp(end)):
            dx, dy = offsets[0, at], offsets[1, at]
            planes[FLUX, at] += height * _gaussian(dx * (a * dx + (b + b) * dy) + c * dy * dy)
        return
    for at in range(np.uintp(first), np.uintp(end)):
        dx, dy = offsets[0, at], offsets[1, at]
        u, v = a * dx + b * dy, b * dx + c * dy
        value = _gaussian(u * dx + v * dy)
        planes[FLUX, at] += height * value
        planes[X, at] += height * value * u
        planes[Y, at] += height * value * v
        planes[LOG_RADIUS, at] += spread * value * (u * u - a)
        planes[E1, at] += spread * value * (v * v - c)
        planes[E2, at] += (spread + spread) * value * (u * v - b)
        planes[CONCENTRATION, at] += rise * value


@njit(cache=True, nogil=True, fastmath=True)
def _gaussian(squared_radius: np.float32) -> np.float32:
    """Return exp(-squared_radius / 2) to 5e-5 of its peak, as the 16th power of a cubic."""
    single = np.float32
    z = min(squared_radius * single(1 / 32), single(1))
    value = single(1) - z * (single(1) - z * (single(1 / 2) - z * single(1 / 6)))
    for _ in range(4):
        value *= value
    return value
