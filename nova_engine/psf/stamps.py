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
    for row in range(out.shape[1]):
        j = bottom - 1 + row * oversampling
        for column in range(out.shape[2]):
            i = left - 1 + column * oversampling
            value = by_x = by_y = 0.0
            if 0 <= i < side - 3 and 0 <= j < side - 3:
                for step in range(4):
                    a = b = c = d = 0.0
                    for term in range(len(basis)):
                        a += terms[term] * basis[term, j + step, i]
                        b += terms[term] * basis[term, j + step, i + 1]
                        c += terms[term] * basis[term, j + step, i + 2]
                        d += terms[term] * basis[term, j + step, i + 3]
                    line = across[0] * a + across[1] * b + across[2] * c + across[3] * d
                    slope = across_slope[0] * a + across_slope[1] * b + across_slope[2] * c + across_slope[3] * d
                    value += down[step] * line
                    by_x += down[step] * slope
                    by_y += down_slope[step] * line
            out[0, row, column] = value
            if len(out) > 1:
                out[1, row, column] = -oversampling * by_x
                out[2, row, column] = -oversampling * by_y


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
