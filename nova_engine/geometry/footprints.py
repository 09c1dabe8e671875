"""The pixels inside ellipses, as flat lists, so that memory grows with their areas and not with the frame's."""

from dataclasses import dataclass

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask


@dataclass(frozen=True)
class Footprints:
    """One entry for each pixel of each ellipse. `u` and `v` run along its axes, and reach 1 on its outline."""

    row: Integers
    x: Integers
    y: Integers
    u: Floats
    v: Floats

    def __getitem__(self, entries: Mask | Integers) -> "Footprints":
        return Footprints(self.row[entries], self.x[entries], self.y[entries], self.u[entries], self.v[entries])

    @property
    def radius(self) -> Floats:
        return np.sqrt(self.u**2 + self.v**2)

    def exclusive(self) -> "Footprints":
        """Give each shared pixel to the ellipse that it is most central in."""
        pixel = self.y * (self.x.max(initial=0) + 1) + self.x
        order = np.argsort(pixel + self.radius / 2)
        return self[order[np.diff(pixel[order], prepend=-1) != 0]]


def footprints(ellipses: Ellipses, shape: tuple[int, ...]) -> Footprints:
    """The pixels of an image of this shape whose centres lie inside the ellipses."""
    height, width = shape
    _, yy, xy = ellipses.moments
    bottom, top = (
        np.nan_to_num(edge).clip(0, height).astype(int)
        for edge in (np.ceil(ellipses.y - np.sqrt(yy)), np.floor(ellipses.y + np.sqrt(yy) + 1))
    )
    # Line by line: each ellipse's chord along each row of pixels.
    row, y = _runs(bottom, top - bottom)
    dy = y - ellipses.y[row]
    middle = ellipses.x[row] + dy * (xy / yy)[row]
    half = (ellipses.a * ellipses.b / yy)[row] * np.sqrt((yy[row] - dy**2).clip(0))
    left, right = (edge.clip(0, width).astype(int) for edge in (np.ceil(middle - half), np.floor(middle + half + 1)))
    counts = right - left
    x = _runs(left, counts)[1]
    steps = x - left.repeat(counts)
    slopes = np.cos(ellipses.theta) / ellipses.a, -np.sin(ellipses.theta) / ellipses.b
    u, v = (
        (first.repeat(counts) + steps * slope[row].repeat(counts)).clip(-1, 1)
        for first, slope in zip(ellipses.along_axes(row, left, y), slopes, strict=True)
    )
    return Footprints(row.repeat(counts), x, y.repeat(counts), u, v)


def _runs(firsts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """Runs of whole numbers one after another: which run each entry is in, and its number."""
    return np.arange(len(counts)).repeat(counts), np.arange(counts.sum()) + (firsts - counts.cumsum() + counts).repeat(
        counts
    )


def covered(ellipses: Ellipses, shape: tuple[int, ...]) -> Mask:
    """An image that is true inside any of the ellipses."""
    inside, mask = footprints(ellipses, shape), np.zeros(shape, bool)
    mask[inside.y, inside.x] = True
    return mask
