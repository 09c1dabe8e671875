"""Finding pixels that hold a constant in place of data: filled areas, constant rows, and flag values.

A constant is a fill value only beside noisy data. In a simulation without noise, in an image of sparse counts, under a
clipped sky and on top of a saturated star, it is a measurement.
"""

from functools import reduce

import numpy as np
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.io.frame import Frame
from nova_engine.io.samples import FOUR_WAYS, level_and_noise, sample_of, sample_step

_AREA_SIDE = 5
"""Noise does not make a square of this side constant."""
_SEARCH_STEP = 4
"""Constant areas are looked for in every fourth row and column."""
_MOST_VALUES = 4
"""A frame seldom has more than one or two fill values, and each one that is tried costs a pass over the pixels."""
_CORNERS = [0, 0, -1, -1], [0, -1, 0, -1]
_SHORTEST_LINE = 24
"""Noise does not make a row of this length constant."""
_LINE_PROBES = 64
"""A row is read in full only if this many pixels along it are equal."""
_LOCAL_MINIMA = 0.05
"""Noise makes at least this share of a row's pixels local minima: a third if it is white, a sixth if resampled."""
_MOST_MIXED = 0.15
"""At most this share of the other pixels lies next to a fill value. Counts lie scattered among the zeros."""
_BEYOND_NOISE = 5.0
"""A value that is this many sigmas from the sky's level is not sky."""
_WITHIN_DATA = 0.1
"""A value that has this share of the data on either side is not a floor or a limit at which the data were clipped."""
_RIM_SHARE, _RIM_WIDTH, _RIM_STEP = 0.8, 4, 3
"""Next to a filled area, the pixels have this share of the step that is reached that far out, in every third row."""
_FLAG_SIGMAS = 20.0
"""Half of this distance below the sky is far out of the reach of noise."""
_MOST_REPEATS = 0.25
"""Where more neighbours than this are equal, lossy compression has made patches of the sky itself flat."""
_ABSURD = 1e15
"""No source or fault stands this many sigmas from the sky."""


def without_filled_areas(frame: Frame) -> Frame:
    """Rule out the areas that hold a fill value."""
    return frame.without(_filled(frame.good_pixels), "hold a fill value")


def without_constant_lines(frame: Frame) -> Frame:
    """Rule out the rows and columns that are constant."""
    return frame.without(_lines(frame.good_pixels), "form constant rows or columns")


def without_flag_values(frame: Frame) -> Frame:
    """Rule out scattered pixels of a value such as -9999."""
    return frame.without(_flag_values(frame.good_pixels), "hold a flag value")


def _constant_values(pixels: Floats) -> list[np.floating]:
    """List the values that are commonest in small constant patches, and that may be fill values."""
    grid = pixels[:-2:_SEARCH_STEP, :-2:_SEARCH_STEP]
    is_flat = (grid == pixels[:-2:_SEARCH_STEP, 1:-1:_SEARCH_STEP]) & np.isfinite(grid)
    rows, columns = (_SEARCH_STEP * places for places in np.nonzero(is_flat))
    found = pixels[rows, columns]
    for down, across in ((1, 1), (0, 2), (2, 0), (2, 2)):
        found[pixels[rows + down, columns + across] != found] = np.nan
    values, counts = np.unique(found[~np.isnan(found)], return_counts=True)
    if not values.size:
        return []
    level, noise = level_and_noise(pixels)
    heights = values.astype(float) - level
    is_saturation = (heights > _BEYOND_NOISE * noise) & (heights < _ABSURD * noise) & ~np.isin(values, pixels[_CORNERS])
    return [values[place] for place in np.argsort(-counts, kind="stable") if not is_saturation[place]][:_MOST_VALUES]


def _filled(pixels: Floats) -> Mask | None:
    values = _constant_values(pixels) if min(pixels.shape) > _AREA_SIDE else ()
    areas = {value: area for value in values if (area := _constant_area(pixels == value)) is not None}
    if not areas:
        return None
    step = sample_step(pixels.shape)
    if not _is_noisy(pixels[::step], np.isin(pixels[::step], list(areas))):
        return None
    data = np.where(reduce(np.logical_or, areas.values()), np.nan, pixels)
    level, noise = level_and_noise(data)
    sample = sample_of(data)
    found = np.zeros(pixels.shape, bool)
    for value, area in areas.items():
        is_sky_value = abs(value - level) <= _BEYOND_NOISE * noise
        if min(np.mean(sample < value), np.mean(sample > value)) > _WITHIN_DATA:
            found |= area if _repeats(data[::step]) < _MOST_REPEATS else False
        elif value > level:
            # A saturated star has a bright rim, but its bleed trail has none, and may reach the frame's edge.
            area = _touching_a_corner(area) if value - level < _ABSURD * noise else area
            found |= area if _has_sharp_rim(data, area, float(value), noise) else False
        elif _has_sharp_rim(data, area, float(value), noise):
            found |= area if is_sky_value else pixels == value
    return found


def _constant_area(equal: Mask) -> Mask | None:
    """Keep those of the pixels that are part of a full square, which is a morphological opening."""
    for axis in (0, 1):  # Shifted slices are ten times faster than a general filter.
        lines = np.moveaxis(equal, axis, 0)
        starts = lines[: 1 - _AREA_SIDE].copy(order="K")
        for shift in range(1, _AREA_SIDE):
            starts &= lines[shift : len(starts) + shift]
        equal = np.moveaxis(starts, 0, axis)
    if not equal.any():
        return None
    for axis in (0, 1):
        starts = np.moveaxis(equal, axis, 0)
        lines = np.zeros_like(starts, shape=(len(starts) + _AREA_SIDE - 1, starts.shape[1]))
        for shift in range(_AREA_SIDE):
            lines[shift : len(starts) + shift] |= starts
        equal = np.moveaxis(lines, 0, axis)
    return equal


def _is_noisy(rows: Floats, is_constant: Mask) -> bool:
    """Tell whether, in a sample of a frame's rows, the pixels that are not constant form noisy stretches of data."""
    centre, is_data = rows[:, 1:-1], (np.isfinite(rows) & ~is_constant)[:, 1:-1]
    is_mixed = is_constant[:, :-2] | is_constant[:, 2:]
    minima = np.count_nonzero(is_data & ~is_mixed & (centre < rows[:, :-2]) & (centre < rows[:, 2:]))
    count = np.count_nonzero(is_data)
    return bool(minima > _LOCAL_MINIMA * count and np.count_nonzero(is_data & is_mixed) < _MOST_MIXED * count)


def _repeats(rows: Floats) -> float:
    """Return the share of the data that equal their neighbour in the row."""
    return float(np.count_nonzero(rows[:, 1:] == rows[:, :-1]) / (np.count_nonzero(np.isfinite(rows)) or 1))


def _touching_a_corner(area: Mask) -> Mask:
    if not area[_CORNERS].any():
        return np.zeros_like(area)
    labels = ndimage.label(area)[0]
    return area & np.isin(labels, labels[_CORNERS])


def _has_sharp_rim(data: Floats, area: Mask, value: float, noise: float) -> bool:
    """Tell whether the pixels next to an area are like those further out. Next to a clipped area, they approach it."""
    gaps = []
    for outwards in FOUR_WAYS:
        inside = outwards(area)[::_RIM_STEP]
        rows, columns = np.nonzero(inside[:, :-_RIM_WIDTH] & ~inside[:, 1 : 1 - _RIM_WIDTH])
        gaps.append(outwards(data)[_RIM_STEP * rows, columns + np.array([[1], [_RIM_WIDTH]])].astype(float) - value)
    pairs = np.concatenate(gaps, axis=1)
    if not (pairs := pairs[:, np.isfinite(pairs).all(0)]).size:
        return False
    near, far = abs(np.median(pairs, axis=1))
    return bool(near > _BEYOND_NOISE / 2 * noise and near > _RIM_SHARE * far)


def _lines(pixels: Floats) -> Mask | None:
    rows, columns = _constant_rows(pixels), _constant_rows(pixels.T)
    if not rows.any() and not columns.any():
        return None
    lines = rows[:, None] | columns
    values = np.concatenate([np.fmax.reduce(pixels[rows], 1), np.fmax.reduce(pixels[:, columns], 0)])
    # With sparse counts or a clipped sky, the value of an empty row is common in the other rows too.
    others = sample_of(np.where(lines, np.nan, pixels))
    is_rare = np.count_nonzero(np.isin(others, values)) < _MOST_MIXED * others.size
    step = sample_step(pixels.shape)
    return lines & np.isfinite(pixels) if is_rare and _is_noisy(pixels[::step], lines[::step]) else None


def _constant_rows(pixels: Floats) -> Mask:
    probes = pixels[:, :: max(1, pixels.shape[1] // _LINE_PROBES)]
    constant = np.fmax.reduce(probes, 1) == np.fmin.reduce(probes, 1)
    rows = pixels[constant]
    is_long = np.count_nonzero(np.isfinite(rows), axis=1) >= _SHORTEST_LINE
    constant[constant] = is_long & (np.fmax.reduce(rows, 1) == np.fmin.reduce(rows, 1))
    return constant


def _flag_values(pixels: Floats) -> Mask | None:
    """Find scattered pixels of the frame's lowest value, such as -9999, if no other value comes near it."""
    level, noise = level_and_noise(pixels)
    lowest = float(np.fmin.reduce(pixels, axis=None))
    if not (noise and np.isfinite(lowest) and level - lowest > _FLAG_SIGMAS * noise):
        return None
    low = pixels < (level + lowest) / 2
    is_flag = np.count_nonzero(low) > 1 or level - lowest > _ABSURD * noise
    return low if is_flag and (pixels[low] == lowest).all() else None
