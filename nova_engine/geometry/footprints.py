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
        order = np.lexsort((self.radius, pixel))
        return self[order[np.diff(pixel[order], prepend=-1) != 0]]


def footprints(ellipses: Ellipses, shape: tuple[int, ...]) -> Footprints:
    """The pixels of an image of this shape whose centres lie inside the ellipses."""
    reach = np.sqrt(ellipses.moments[:2])
    centres, limits = ellipses.centres.T, np.array(shape)[::-1, None]
    left, bottom = first = np.ceil(centres - reach).clip(0, limits).astype(int)
    width, height = np.floor(centres + reach + 1).clip(0, limits).astype(int) - first
    counts = width * height
    row = np.repeat(np.arange(len(ellipses)), counts)
    dy, dx = np.divmod(np.arange(len(row)) - (np.cumsum(counts) - counts)[row], width[row])
    x, y = left[row] + dx, bottom[row] + dy
    u, v = ellipses.along_axes(row, x, y)
    return Footprints(row, x, y, u, v)[u**2 + v**2 <= 1]


def covered(ellipses: Ellipses, shape: tuple[int, ...]) -> Mask:
    """An image that is true inside any of the ellipses."""
    inside, mask = footprints(ellipses, shape), np.zeros(shape, bool)
    mask[inside.y, inside.x] = True
    return mask
