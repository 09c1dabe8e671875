"""SExtractor's aperture measurements with its default parameters, each made with the source's neighbours subtracted.

SEP can only blank a neighbour's pixels, which makes a blended source faint, and it holds the interpreter's lock.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from nova_engine.geometry.ellipses import Floats, Integers, Mask
from nova_engine.photometry.rendering import FLUX
from nova_engine.photometry.solver import STAR_MODEL_ERROR, Models, planes_of

KRON_FACTOR, SMALLEST_KRON, KRON_REACH = 2.5, 3.5, 6.0
"""SExtractor's PHOT_AUTOPARAMS, and how far it sums the first moment, in isophotal semi-axes."""
ISOPHOTE, FILTER_VARIANCE, SUBPIXELS = 1.5, 0.5, 5
"""Its threshold in sigmas of the noise, the variance of its filter in square pixels, and its sampling of an edge."""
LARGEST_KRON = 16.0
"""In the source's sigmas. The fit's patch reaches this far."""
OWN_SIGMAS, WINDOW_SIGMAS = 2.5, 4.0
"""The extent of a source's own pixels, and of the Gaussian window for its centroid."""
_KRON_JITTER = 1.25
"""Noise also widens the aperture just where it adds flux. SExtractor's error leaves that out, and is too small."""
_SMALLEST_ISOPHOTAL = 0.8
"""In the source's sigmas. SExtractor finds no source whose isophotal ellipse is smaller."""
_SLIGHT_CORRECTION = 1.5
"""In sigmas of the noise, times the cutout's radius. A smaller correction for the sky and the neighbours would change a
flux by less than its error. It is waived, so that an isolated source on a plain sky gets SExtractor's values."""
_CENTROID_STEPS, _CENTROID_TOLERANCE = 16, 1e-3
"""The most steps that a centroid takes, and the step, in pixels, at which it stops."""

RESULTS = (
    *("FLUX_AUTO", "FLUXERR_AUTO", "KRON_RADIUS", "FLUX_RADIUS", "crowded_share", "is_blended", "is_saturated"),
    *("XWIN_IMAGE", "YWIN_IMAGE", "SNR_WIN", "ERRAWIN_IMAGE", "ERRBWIN_IMAGE"),
)
"""The columns that `measure_apertures` returns. A flux and its error for each circle follow them."""
_FIRST_CIRCLE = len(RESULTS)


class Images(NamedTuple):
    """A fitted patch."""

    residual: Floats
    model: Floats
    real_model: Floats
    """The model without the doubtful sources, which set no flags."""
    sky_change: Floats
    """The fit's sky less the frame's own, which is measured as SExtractor does."""
    sky_variance: Floats
    """It is zero where a pixel is blank."""
    variance: Floats
    saturated: Mask


class Cutout(NamedTuple):
    """The pixels round one source, and its position on them."""

    light: Floats
    """The source alone. Its model stands in for an unusable pixel."""
    own: Floats
    """Its model."""
    usable: Mask
    left: int
    bottom: int
    x: float
    y: float


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _cut(images: Images, models: Models, source: int, x: float, y: float, reach: float) -> Cutout:
    height, width = images.model.shape
    left, bottom = min(max(math.ceil(x - reach), 0), width), min(max(math.ceil(y - reach), 0), height)
    shape = max(min(int(y + reach) + 1, height) - bottom, 0), max(min(int(x + reach) + 1, width) - left, 0)
    light, own, usable = np.empty(shape), np.zeros(shape), np.empty(shape, np.bool_)
    first, last, lowest, highest = models.windows[source]
    flux, stamp = max(models.parameters[source, FLUX], models.lowest_flux), planes_of(models, source)[FLUX]
    for row in range(max(lowest, bottom), min(highest, bottom + shape[0])):
        start = (row - lowest) * (last - first) - first
        for column in range(max(first, left), min(last, left + shape[1])):
            own[row - bottom, column - left] = flux * stamp[start + column]
    slight = (_SLIGHT_CORRECTION / reach) ** 2
    for row in range(shape[0]):
        for column in range(shape[1]):
            at = np.uintp(bottom + row), np.uintp(left + column)
            others, noise = images.model[at] - own[row, column], images.sky_variance[at]
            # The core of a far brighter neighbour cannot be subtracted well enough.
            swamped = others > own[row, column] and (images.saturated[at] or (STAR_MODEL_ERROR * others) ** 2 > noise)
            usable[row, column] = noise > 0 and not swamped
            correction = others + images.sky_change[at]
            waived = correction / (1 + (correction**2 / (slight * noise)) ** 2)
            light[row, column] = own[row, column] + (images.residual[at] + waived if usable[row, column] else 0.0)
    return Cutout(light, own, usable, left, bottom, x - left, y - bottom)


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _along_axes(axes: tuple[float, float, float, float], dx: float, dy: float) -> tuple[float, float]:
    """Return an offset along the ellipse's major and minor axes, in semi-axes."""
    return axes[0] * dx + axes[1] * dy, axes[2] * dx + axes[3] * dy


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _isophotal_size(
    images: Images, models: Models, source: int, ellipse: Floats, axes: tuple[float, float, float, float]
) -> float:
    """Return the size of the ellipse that SExtractor would give the source's model, in the source's sigmas."""
    left, right, bottom, top = models.windows[source]
    blur, stamp, at = FILTER_VARIANCE / (ellipse[2] * ellipse[3]), planes_of(models, source)[FLUX], 0
    total = moment = 0.0
    for row in range(bottom, top):
        for column in range(left, right):
            light = models.parameters[source, FLUX] * stamp[at]
            if light > 0 and light**2 > (ISOPHOTE * (1 + blur)) ** 2 * images.sky_variance[row, column]:
                u, v = _along_axes(axes, column - ellipse[0], row - ellipse[1])
                total, moment = total + light, moment + light * (u * u + v * v)
            at += 1
    size = max(math.sqrt(moment / (2 * total)) if total > 0 else 0.0, _SMALLEST_ISOPHOTAL)
    return math.sqrt(size**2 + blur * min(size, 1.0) ** 2)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _first_moment(cutout: Cutout, axes: tuple[float, float, float, float], reach: float) -> float:
    """Return the mean elliptical radius of the light within `reach`, or 0 if there is none."""
    total = moment = 0.0
    for row in range(cutout.light.shape[0]):
        for column in range(cutout.light.shape[1]):
            u, v = _along_axes(axes, column - cutout.x, row - cutout.y)
            radius = math.sqrt(u * u + v * v)
            light = cutout.light[row, column] if radius <= reach else 0.0
            total, moment = total + light, moment + light * radius
    return moment / total if total > 0 else 0.0


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _kron_sums(
    images: Images, cutout: Cutout, axes: tuple[float, float, float, float], kron: float
) -> tuple[float, float, float, float, float, bool, bool]:
    """Return the flux in an ellipse, its variance and the sky's part of that, its area, and what sets the flags."""
    flux = variance = sky_variance = area = crowded = 0.0
    blended = saturated = False
    for row in range(cutout.light.shape[0]):
        for column in range(cutout.light.shape[1]):
            u, v = _along_axes(axes, column - cutout.x, row - cutout.y)
            if u * u + v * v <= kron**2:
                at, own = (np.uintp(cutout.bottom + row), np.uintp(cutout.left + column)), cutout.own[row, column]
                others, threshold2 = max(images.real_model[at] - own, 0.0), ISOPHOTE**2 * images.sky_variance[at]
                flux, area = flux + cutout.light[row, column], area + 1
                if cutout.usable[row, column]:
                    variance, sky_variance = variance + images.variance[at], sky_variance + images.sky_variance[at]
                    blended |= (2 * min(max(own, 0.0), others)) ** 2 > threshold2
                crowded += not cutout.usable[row, column] or (others > own and others**2 > threshold2)
                saturated |= images.saturated[at] and u * u + v * v <= OWN_SIGMAS**2
    return flux, variance, sky_variance, area, crowded / max(area, 1.0), blended, saturated


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _circle_sums(images: Images, cutout: Cutout, radius: float) -> tuple[float, float]:
    """Return the flux in a circle, and its variance."""
    flux = variance = 0.0
    height, width = cutout.light.shape
    for row in range(max(int(cutout.y - radius), 0), min(int(cutout.y + radius) + 2, height)):
        for column in range(max(int(cutout.x - radius), 0), min(int(cutout.x + radius) + 2, width)):
            dx, dy = column - cutout.x, row - cutout.y
            share = 1.0 if math.sqrt(dx * dx + dy * dy) < radius else 0.0
            if abs(math.sqrt(dx * dx + dy * dy) - radius) < 0.75:
                share = 0.0
                for step in range(SUBPIXELS):
                    half_chord = math.sqrt(max(radius**2 - (dy + (step + 0.5) / SUBPIXELS - 0.5) ** 2, 0.0))
                    share += max(min(dx + 0.5, half_chord) - max(dx - 0.5, -half_chord), 0.0) / SUBPIXELS
            flux += share * cutout.light[row, column]
            variance += share * cutout.usable[row, column] * images.variance[cutout.bottom + row, cutout.left + column]
    return flux, variance


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _half_light_radius(images: Images, cutout: Cutout, flux: float, start: float, reach: float) -> float:
    """Return the radius of the circle that holds half of `flux`, searching outwards in steps from `start`."""
    inner, inside, radius = 0.0, 0.0, start
    while True:
        held = _circle_sums(images, cutout, radius)[0]
        if held >= flux / 2:
            return inner + (radius - inner) * (flux / 2 - inside) / (held - inside)
        if radius >= reach:
            return reach
        inner, inside, radius = radius, held, min(1.2 * radius, reach)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _centroid(cutout: Cutout, sigma: float) -> tuple[float, float]:
    """Return the centroid under a round Gaussian window, or the source's own centre if the window slides away."""
    height, width = cutout.light.shape
    x, y, across = cutout.x, cutout.y, np.empty(width)
    for _ in range(_CENTROID_STEPS):
        for column in range(width):
            across[column] = math.exp(-((column - x) ** 2) / (2 * sigma**2))
        total = by_x = by_y = 0.0
        for row in range(height):
            line = moment = 0.0
            for column in range(width):
                line += across[column] * cutout.light[row, column]
                moment += across[column] * cutout.light[row, column] * (column - x)
            weight = math.exp(-((row - y) ** 2) / (2 * sigma**2))
            total, by_x, by_y = total + weight * line, by_x + weight * moment, by_y + weight * line * (row - y)
        if not total > 0 or math.hypot(x + 2 * by_x / total - cutout.x, y + 2 * by_y / total - cutout.y) > sigma:
            return cutout.x, cutout.y
        # A matched window follows only half of a shift.
        x, y = x + 2 * by_x / total, y + 2 * by_y / total
        if math.hypot(by_x, by_y) < _CENTROID_TOLERANCE * total:
            break
    return x, y


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _window_errors(
    images: Images, cutout: Cutout, axes: tuple[float, float, float, float]
) -> tuple[float, float, float]:
    """Return the S/N under the source's own Gaussian, and the errors of a centroid under it, in semi-axes."""
    signal, noise, along, across = 0.0, 1e-30, 0.0, 0.0
    for row in range(cutout.light.shape[0]):
        for column in range(cutout.light.shape[1]):
            u, v = _along_axes(axes, column - cutout.x, row - cutout.y)
            if u * u + v * v < WINDOW_SIGMAS**2 and cutout.usable[row, column]:
                weight = math.exp(-(u * u + v * v) / 2)
                scatter = weight**2 * images.variance[cutout.bottom + row, cutout.left + column]
                signal, noise = signal + weight * cutout.light[row, column], noise + scatter
                along, across = along + scatter * u * u, across + scatter * v * v
    scale = 2 / max(signal, math.sqrt(noise))
    return signal / math.sqrt(noise), scale * math.sqrt(along), scale * math.sqrt(across)


@njit(cache=True, nogil=True, error_model="numpy")
def measure_apertures(
    images: Images, models: Models, sources: Integers, ellipses: Floats, sky_errors: Floats, radii: Floats
) -> Floats:
    """Return a row for each source, with the columns `RESULTS` and then a flux and its error for each radius.

    `ellipses` has rows of x, y, a, b and theta, and `sky_errors` is the error of the sky's level at each source.
    """
    results = np.empty((len(sources), _FIRST_CIRCLE + 2 * len(radii)))
    for place, source in enumerate(sources):
        (x, y, a, b, theta), row, sky_error = ellipses[place], results[place], sky_errors[place]
        axes = math.cos(theta) / a, math.sin(theta) / a, -math.sin(theta) / b, math.cos(theta) / b
        isophotal = _isophotal_size(images, models, source, ellipses[place], axes)
        reach = min(KRON_REACH * isophotal, LARGEST_KRON)
        covered = max(reach * a, float(radii.max()) + 1)
        cutout = _cut(images, models, source, x, y, covered)
        smallest = SMALLEST_KRON * isophotal
        kron = min(max(KRON_FACTOR * _first_moment(cutout, axes, reach), smallest), LARGEST_KRON)
        if kron * a > covered:
            cutout = _cut(images, models, source, x, y, kron * a)

        flux, variance, of_sky, area, row[4], row[5], row[6] = _kron_sums(images, cutout, axes, kron)
        variance += (_KRON_JITTER**2 - 1) * of_sky * (kron > smallest)
        row[0], row[1], row[2] = flux, math.sqrt(variance + (area * sky_error) ** 2), kron
        row[3] = _half_light_radius(images, cutout, flux, math.sqrt(a * b), kron * a) if flux > 0 else np.nan
        across, down = _centroid(cutout, math.sqrt(a * b))
        row[7], row[8] = cutout.left + across, cutout.bottom + down
        row[9], along, across = _window_errors(images, cutout, axes)
        row[10], row[11] = along * a, across * b
        for circle, radius in enumerate(radii):
            flux, variance = _circle_sums(images, cutout, radius)
            row[_FIRST_CIRCLE + 2 * circle] = flux
            row[_FIRST_CIRCLE + 2 * circle + 1] = math.sqrt(variance + (math.pi * radius**2 * sky_error) ** 2)
    return results
