"""The whole frame and its four quadrants, as seen with the origin at lower left."""

from enum import Enum

import numpy as np

from nova_engine.geometry.ellipses import Floats, Mask


class Quadrant(Enum):
    """Names the part of a frame that is viewed, or noted as finished."""

    WHOLE = "Whole"
    UPPER_LEFT = "Upper left"
    UPPER_RIGHT = "Upper right"
    LOWER_LEFT = "Lower left"
    LOWER_RIGHT = "Lower right"

    @property
    def bits(self) -> int:
        """A mask with one bit for each quadrant that it covers."""
        return 0b1111 if self is Quadrant.WHOLE else 1 << FOUR_QUADRANTS.index(self)

    def slices(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """Return its y and x ranges. An odd frame's middle row and column go to the upper and right quadrants."""
        height, width = shape
        if self is Quadrant.WHOLE:
            return slice(0, height), slice(0, width)
        rows = slice(height // 2, height) if self.name.startswith("UPPER") else slice(0, height // 2)
        columns = slice(width // 2, width) if self.name.endswith("RIGHT") else slice(0, width // 2)
        return rows, columns

    def holds(self, points: Floats, shape: tuple[int, ...]) -> Mask:
        """Tell which full-frame (x, y) points fall on its pixels."""
        rows, columns = self.slices(shape)
        pixel = np.floor(points + 0.5)
        return ((pixel >= [columns.start, rows.start]) & (pixel < [columns.stop, rows.stop])).all(axis=1)


FOUR_QUADRANTS = tuple(quadrant for quadrant in Quadrant if quadrant is not Quadrant.WHOLE)
