"""Levelling a Bayer mosaic, the raw frame of a colour camera, so that its four sets of pixels agree."""

import re
from typing import Any

import numpy as np
from astropy.io import fits
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats
from nova_engine.io.colours import clipped_pixels
from nova_engine.io.frame import Frame
from nova_engine.io.hdus import text_card
from nova_engine.io.samples import SIGMA_PER_MAD, find_peaks, level_and_noise, sample_of, sample_step

_PHASES = [np.s_[row::2, column::2] for row in (0, 1) for column in (0, 1)]
_SHORTEST_SIDE = 16
"""A smaller frame has too few groups of 2 x 2 pixels to show a pattern."""
_SIGNIFICANCE = 8.0
"""A pattern in the sky has to stand this many standard errors from zero."""
_OVERLAP_FACTOR = 16 / 6
"""Where the 3 x 3 patches overlap, the error of their mean is larger by the inverse of their kernel's norm."""
_FAINTEST_PATTERN = 0.1
"""A pattern below this share of the noise changes nothing."""
_ROUNDING, _BRIGHT_QUANTILE = float(np.finfo(np.float32).eps), 0.999
"""On a frame with no noise, a pattern below this share of the bright pixels is only the rounding of their wings."""
_GREEN_MISMATCH = 0.2
"""The two green pixels differ by less than this share of the pattern. Odd and even columns differ by all of it."""

_CELL_SIDE, _CELL_SAMPLES = 32, 16
"""The colours' differences are mapped in cells of this many 2 x 2 groups along a side, of which this many are read."""
_STAMP_RADIUS = 3
"""A star's colours are compared within this many 2 x 2 groups of its peak."""
_MOST_STARS, _FEWEST_STARS = 200, 3
"""The responses are medians over at most the first number of stars. Fewer than the second give no error."""
_RESPONSE_SIGNIFICANCE, _SMALLEST_RESPONSE_STEP = 4.0, 0.05
"""The responses differ if one is this many standard errors, and this share, from the mean."""
_RESPONSES = 0.4, 2.5
"""Beyond these limits, as behind a narrow filter, to scale a colour up would only add its noise."""


def with_bayer_levelled(frame: Frame) -> Frame:
    """Give the colours of a Bayer mosaic the same sky and the same response to stars, which are the means of all four.

    No pixel is interpolated, so positions, shapes and the independence of the noise are kept. The order of the colours
    does not matter, and so neither do BAYERPAT's value, its offsets or ROWORDER.
    """
    if frame.averaged or min(frame.pixels.shape) < _SHORTEST_SIDE:
        return frame
    has_pattern = _has_sky_pattern(frame.good_pixels)
    if not has_pattern and not _is_declared(frame.header):
        return frame
    height, width = frame.pixels.shape
    padded = np.pad(frame.good_pixels, ((0, height % 2), (0, width % 2)), constant_values=np.nan)
    colours = [np.ascontiguousarray(padded[phase]) for phase in _PHASES]
    saturated = clipped_pixels(frame.good_pixels)
    responses = _responses(colours, highest=np.inf if saturated is None else float(frame.pixels[saturated][0]))
    if not has_pattern and (responses == 1).all():  # The card has outlived the debayering or the binning.
        return frame

    scaled = [colour / response for colour, response in zip(colours, responses.tolist(), strict=True)]
    grey = np.mean(scaled, axis=0)
    # Scaling moves the bias too, and this puts the sky back at the mean of the colours.
    pedestal = level_and_noise(np.mean(colours, axis=0) - grey)[0]
    levelled = np.empty_like(frame.pixels)
    for phase, colour, response in zip(_PHASES, scaled, responses.tolist(), strict=True):
        # The stars cancel in this difference, which leaves the colour of the sky.
        offset = _enlarged(_sky_mesh(grey - colour) + pedestal, grey.shape, levelled.dtype)
        rows, columns = levelled[phase].shape
        levelled[phase] = frame.pixels[phase] / response + offset[:rows, :columns]
    frame = frame.with_converted_pixels(levelled).with_flags(saturated=saturated)
    return frame.with_notice("It is a Bayer mosaic, so its colours are levelled to their mean.")


def _is_declared(header: fits.Header) -> bool:
    return any(re.fullmatch(r"[RGB]{4}", text_card(header, key)) for key in ("BAYERPAT", "COLORTYP", "CFA_PAT"))


def _has_sky_pattern(pixels: Floats) -> bool:
    """Tell whether the sky repeats every 2 x 2 pixels, with one level on a diagonal as for the two greens."""
    step, (height, width) = sample_step(pixels.shape), pixels.shape
    patches = np.array(
        [[pixels[y : height - 2 + y : step, x : width - 2 + x : step] for x in range(3)] for y in range(3)], float
    )
    # Second differences do not see a gradient. With alternating signs, they do not see a source either.
    curved, smooth = np.array([-1, 2, -1]) / 4, np.array([1, 2, 1]) / 4
    down, across = (-1.0) ** np.indices(patches.shape[2:])
    terms = [(smooth, curved, across), (curved, smooth, down), (curved, curved, down * across)]
    amplitudes, errors = [], []
    for along_y, along_x, sign in terms:
        values = (np.einsum("y,x,yx...->...", along_y, along_x, patches) * sign).ravel()
        if (values := values[np.isfinite(values)]).size < _SHORTEST_SIDE**2 / 2:
            return False
        values = values.clip(*np.percentile(values, [10, 90]))
        amplitudes.append(abs(values.mean()))
        errors.append(values.std() / values.size**0.5 * (_OVERLAP_FACTOR if step == 1 else 1))
    columns, rows, diagonal = amplitudes
    pattern, error = max(diagonal, columns + rows), max(errors)
    rounding = _ROUNDING * np.quantile(abs(sample_of(pixels)), _BRIGHT_QUANTILE)
    is_clear = pattern > max(_SIGNIFICANCE * error, _FAINTEST_PATTERN * level_and_noise(pixels)[1], rounding)
    return bool(is_clear and abs(columns - rows) < _GREEN_MISMATCH * pattern + 2 * error)


def _responses(colours: list[Floats], highest: float) -> Floats:
    """Measure each colour's share of the light of unsaturated stars, as a ratio to the mean. Return ones if unsure."""
    grey = np.mean(colours, axis=0)
    peaks = find_peaks(grey, level_and_noise(grey)[1], undersampled=True)
    offsets = np.arange(-2 * _STAMP_RADIUS, 2 * _STAMP_RADIUS + 1)
    rows = (peaks.rows[:_MOST_STARS, None, None] + offsets[:, None]).clip(0, len(grey) - 1)
    columns = (peaks.columns[:_MOST_STARS, None, None] + offsets).clip(0, grey.shape[1] - 1)
    stamps = np.array([colour[rows, columns] for colour in colours], float)
    is_core = np.hypot(offsets[:, None], offsets) <= _STAMP_RADIUS
    light = (stamps[..., is_core] - np.median(stamps[..., ~is_core], axis=-1, keepdims=True)).sum(-1)
    light = light[:, (stamps.max((0, 2, 3)) < highest) & (light.sum(0) > 0)]
    if light.shape[1] < _FEWEST_STARS:
        return np.ones(len(colours))
    shares = light / light.mean(0)
    responses = np.median(shares, axis=1)
    errors = SIGMA_PER_MAD * np.median(abs(shares - responses[:, None]), axis=1) / light.shape[1] ** 0.5
    if not (abs(responses - 1) > np.maximum(_RESPONSE_SIGNIFICANCE * errors, _SMALLEST_RESPONSE_STEP)).any():
        return np.ones(len(colours))
    responses = responses.clip(*_RESPONSES)
    return responses / responses.mean()


def _sky_mesh(colour: Floats) -> Floats:
    """Take the mean of the middle half of each cell's pixels, which unlike their median is finer than one count."""
    cells = [max(2, round(side / _CELL_SIDE)) for side in colour.shape]
    rows, columns = (
        ((np.arange(count * _CELL_SAMPLES) + 0.5) * side / (count * _CELL_SAMPLES)).astype(int)
        for count, side in zip(cells, colour.shape, strict=True)
    )
    values = colour[np.ix_(rows, columns)].reshape(cells[0], _CELL_SAMPLES, cells[1], -1).swapaxes(1, 2)
    ordered = np.sort(np.where(np.isfinite(values), values, np.nan).reshape(*cells, -1).astype(float))
    counts = np.count_nonzero(~np.isnan(ordered), axis=2)
    middle = (counts[..., None] * np.linspace(0.25, 0.75, _CELL_SAMPLES**2 // 2)).astype(int)
    mesh = np.take_along_axis(ordered, middle, axis=2).mean(2)
    nearest = ndimage.distance_transform_edt(counts == 0, return_distances=False, return_indices=True)
    return np.nan_to_num(mesh[tuple(nearest)])


def _enlarged(mesh: Floats, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Floats:
    """Interpolate a mesh linearly between the centres of its cells, and carry its slopes on to the frame's edge."""
    from scipy.interpolate import make_interp_spline

    down, across = (
        make_interp_spline((np.arange(cells) + 0.5) / cells, np.eye(cells), k=1)((np.arange(side) + 0.5) / side).astype(
            dtype
        )
        for cells, side in zip(mesh.shape, shape, strict=True)
    )
    return down @ mesh.astype(dtype) @ across.T
