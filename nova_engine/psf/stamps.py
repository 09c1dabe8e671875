"""Compiled interpolation of an oversampled PSF table onto a frame's pixels."""

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Floats


@njit(cache=True, nogil=True)
def cubic_weights(t: float) -> tuple[float, float, float, float]:
    """Return the Catmull-Rom weights of four samples, for a point `t` of the way from the second to the third."""
    return (
        t * (t * (1 - 0.5 * t) - 0.5),
        t * t * (1.5 * t - 2.5) + 1,
        t * (t * (2 - 1.5 * t) + 0.5),
        t * t * (0.5 * t - 0.5),
    )


@njit(cache=True, nogil=True)
def _cubic_slopes(t: float) -> tuple[float, float, float, float]:
    """Return the derivatives of `cubic_weights`."""
    return t * (2 - 1.5 * t) - 0.5, t * (4.5 * t - 5), t * (4 - 4.5 * t) + 0.5, t * (1.5 * t - 1)


@njit(cache=True, nogil=True, fastmath=True)
def evaluate_stamp(basis: Floats, oversampling: int, terms: Floats, x: float, y: float, out: Floats) -> None:
    """Fill a stamp with a star of unit flux. Other numba code can call this.

    Parameters
    ----------
    basis, oversampling
        Those of a `Psf`.
    terms
        The star's row of `Psf.terms_at`.
    x, y
        The star's position on the stamp, in pixels from the centre of the stamp's first pixel.
    out
        Of shape (1, height, width), to receive the share of the flux in each pixel, or (3, height, width), to
        receive its derivatives by `x` and by `y` as well. Pixels beyond the table are set to zero.
    """
    side = basis.shape[1]
    u, v = (side - 1) / 2 - x * oversampling, (side - 1) / 2 - y * oversampling
    left, bottom = int(np.floor(u)), int(np.floor(v))
    # The oversampling is a whole number, so every pixel falls between the table's samples in the same way.
    across, down = cubic_weights(u - left), cubic_weights(v - bottom)
    across_slope, down_slope = _cubic_slopes(u - left), _cubic_slopes(v - bottom)
    out[:] = 0
    # These are the pixels whose four samples along each axis all lie on the table.
    first_row, end_row = (
        max(-((bottom - 1) // oversampling), 0),
        min((side - 3 - bottom) // oversampling + 1, out.shape[1]),
    )
    first, end = max(-((left - 1) // oversampling), 0), min((side - 3 - left) // oversampling + 1, out.shape[2])
    if first_row >= end_row or first >= end:
        return
    height, width = (end_row - first_row - 1) * oversampling + 4, (end - first - 1) * oversampling + 4
    j, i = bottom - 1 + first_row * oversampling, np.uintp(left - 1 + first * oversampling)
    # The star's own part of the table, and two more rows for the interpolation down it and that one's slope.
    table = np.zeros((height + 2, width))
    for term in range(len(basis)):
        factor = terms[term]
        for row in range(height):
            for sample in range(np.uintp(width)):
                table[row, sample] += factor * basis[term, j + row, i + sample]
    for row in range(first_row, end_row):
        j = (row - first_row) * oversampling
        for sample in range(np.uintp(width)):
            samples = table[j, sample], table[j + 1, sample], table[j + 2, sample], table[j + 3, sample]
            table[height, sample], table[height + 1, sample] = _dot(down, samples), _dot(down_slope, samples)
        for column in range(first, end):
            k = (column - first) * oversampling
            samples = _four(table, height, k)
            out[0, row, column] = _dot(across, samples)
            if len(out) > 1:
                out[1, row, column] = -oversampling * _dot(across_slope, samples)
                out[2, row, column] = -oversampling * _dot(across, _four(table, height + 1, k))


@njit(cache=True, nogil=True, fastmath=True)
def _four(table: Floats, row: int, first: int) -> tuple[float, float, float, float]:
    at = np.uintp(first)  # An unsigned index spares numba its test for negative ones.
    return table[row, at], table[row, at + np.uintp(1)], table[row, at + np.uintp(2)], table[row, at + np.uintp(3)]


@njit(cache=True, nogil=True, fastmath=True)
def _dot(first: tuple[float, float, float, float], second: tuple[float, float, float, float]) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2] + first[3] * second[3]


@njit(cache=True, nogil=True)
def add_stars(
    image: Floats, basis: Floats, oversampling: int, terms: Floats, points: Floats, flux: Floats, radius: int
) -> None:
    """Add stars at (x, y) points to an image, each out to `radius` pixels."""
    for star in range(len(points)):
        x, y = points[star, 0], points[star, 1]
        left, right = max(round(x) - radius, 0), min(round(x) + radius + 1, image.shape[1])
        bottom, top = max(round(y) - radius, 0), min(round(y) + radius + 1, image.shape[0])
        if left < right and bottom < top:
            stamp = np.empty((1, top - bottom, right - left))
            evaluate_stamp(basis, oversampling, terms[star], x - left, y - bottom, stamp)
            for row in range(bottom, top):
                for column in range(left, right):
                    image[row, column] += flux[star] * stamp[0, row - bottom, column - left]
