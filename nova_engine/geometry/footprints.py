"""The pixels inside ellipses, as flat lists, so that memory grows with their areas and not with the frame's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask


@dataclass(frozen=True)
class Footprints:
    """One entry for each pixel of each ellipse, by row. `u` and `v` run along its axes, and reach 1 on its outline."""

    row: Integers
    x: Integers
    y: Integers
    u: Floats
    v: Floats
    count: int
    """Of the ellipses, some of which may hold no pixel."""
    shape: tuple[int, ...]

    def __getitem__(self, entries: Mask | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[entries] for name in ("row", "x", "y", "u", "v")})

    @cached_property
    def radius(self) -> Floats:
        return np.sqrt(self.u**2 + self.v**2)

    @cached_property
    def pixel(self) -> Integers:
        """Each entry's place in the flattened image."""
        return self.y * self.shape[1] + self.x

    @cached_property
    def starts(self) -> Integers:
        """Each ellipse's first entry, and then the number of entries."""
        return np.searchsorted(self.row, np.arange(self.count + 1))

    def values_in(self, image: NDArray[Any]) -> NDArray[Any]:
        return image.ravel()[self.pixel] if image.flags.c_contiguous else image[self.y, self.x]

    def each(self, values: NDArray[Any]) -> NDArray[Any]:
        """Repeat each ellipse's value for each of its entries."""
        return values.repeat(np.diff(self.starts))

    def sums(self, values: NDArray[Any]) -> Floats:
        """Sum values over each ellipse's entries."""
        total, held = np.zeros(self.count), np.diff(self.starts) > 0
        total[held] = np.add.reduceat(values, self.starts[:-1][held], dtype=np.result_type(values, np.float32))
        return total

    def exclusive(self) -> Self:
        """Give each shared pixel to the ellipse that it is most central in."""
        order = np.argsort(self.pixel + self.radius.astype(float) / 2)
        kept = np.zeros(len(self.row), bool)
        kept[order[np.diff(self.pixel[order], prepend=-1) != 0]] = True
        return self[kept]


def footprints(ellipses: Ellipses, shape: tuple[int, ...]) -> Footprints:
    """List the pixels of an image of this shape whose centres lie inside the ellipses."""
    height, width = shape
    _, yy, xy = ellipses.moments
    bottom, top = (
        np.nan_to_num(edge).clip(0, height).astype(int)
        for edge in (np.ceil(ellipses.y - np.sqrt(yy)), np.floor(ellipses.y + np.sqrt(yy) + 1))
    )
    # Line by line: each ellipse's chord along each row of pixels.
    row = np.arange(len(ellipses)).repeat(top - bottom)
    y = bottom[row] + _steps(top - bottom)
    dy = y - ellipses.y[row]
    middle = ellipses.x[row] + dy * (xy / yy)[row]
    half = (ellipses.a * ellipses.b / yy)[row] * np.sqrt((yy[row] - dy**2).clip(0))
    left, right = (edge.clip(0, width).astype(int) for edge in (np.ceil(middle - half), np.floor(middle + half + 1)))
    counts = right - left
    steps = _steps(counts)
    along = steps.astype(np.float32)
    slopes = np.cos(ellipses.theta) / ellipses.a, -np.sin(ellipses.theta) / ellipses.b
    u, v = (
        (first.astype(np.float32).repeat(counts) + along * slope[row].astype(np.float32).repeat(counts)).clip(-1, 1)
        for first, slope in zip(ellipses.along_axes(row, left, y), slopes, strict=True)
    )
    return Footprints(row.repeat(counts), left.repeat(counts) + steps, y.repeat(counts), u, v, len(ellipses), shape)


def _steps(counts: Integers) -> Integers:
    """Count from 0 up to each of `counts`, one run after another."""
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


def covered(ellipses: Ellipses, shape: tuple[int, ...]) -> Mask:
    """Return an image that is true inside any of the ellipses."""
    inside, mask = footprints(ellipses, shape), np.zeros(shape, bool)
    mask[inside.y, inside.x] = True
    return mask
