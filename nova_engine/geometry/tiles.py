"""Overlapping tiles, for work that cannot take a large frame at once."""

from dataclasses import dataclass

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask


@dataclass(frozen=True)
class Tile:
    """It owns `shape` pixels from (`x`, `y`), and sees `margin` more on every side."""

    x: int
    y: int
    shape: tuple[int, int]
    margin: int

    @property
    def corner(self) -> tuple[int, int]:
        return max(self.x - self.margin, 0), max(self.y - self.margin, 0)

    @property
    def part(self) -> tuple[slice, slice]:
        """The rows and columns that it sees."""
        (left, bottom), (height, width) = self.corner, self.shape
        return slice(bottom, self.y + height + self.margin), slice(left, self.x + width + self.margin)

    def cut(self, image: Floats) -> Floats:
        return image[self.part]

    def paste(self, cutout: Floats, image: Floats) -> None:
        """Copy the tile's own pixels from an array that covers what it sees, to their place in the whole image."""
        (left, bottom), (height, width) = self.corner, self.shape
        own = cutout[self.y - bottom :, self.x - left :][:height, :width]
        image[self.y : self.y + height, self.x : self.x + width] = own

    def local[Kind: Ellipses](self, ellipses: Kind) -> Kind:
        """Move ellipses from the frame's coordinates to those of the tile's cutout."""
        return ellipses.shifted(-self.corner[0], -self.corner[1])

    def own[Kind: Ellipses](self, found: Kind) -> Kind:
        """Keep the ellipses of the cutout that are centred on the tile's own pixels, in the frame's coordinates."""
        found = found.shifted(*self.corner)
        return found[self.holds(found)]

    def holds(self, ellipses: Ellipses, margin: float | Floats = 0.0) -> Mask:
        return ellipses.shifted(-self.x, -self.y).on_frame(self.shape, margin)

    def is_near(self, points: Floats) -> bool:
        return bool(np.any(self.holds(Ellipses.circles(points), self.margin)))


def tiles(shape: tuple[int, ...], side: int, margin: int) -> list[Tile]:
    height, width = shape
    return [
        Tile(x, y, (min(side, height - y), min(side, width - x)), margin)
        for y in range(0, height, side)
        for x in range(0, width, side)
    ]
