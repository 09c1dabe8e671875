"""How thickly points lie in each part of a frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats


@dataclass(frozen=True)
class Density:
    per_pixel: Floats
    """For each square of `cell` pixels, over it and the eight around it."""
    cell: int

    @classmethod
    def of(cls, points: Floats, shape: tuple[int, ...], cell: int, prior: float = 0.0) -> Self:
        """Count (x, y) points on a frame of this shape. `prior` is added to each count."""
        edges = [np.append(np.arange(0, side, cell), side) for side in shape]
        counts = np.histogramdd(points[:, ::-1] + 0.5, edges)[0]
        counts, areas = (
            9 * ndimage.uniform_filter(values, 3, float, mode="constant")
            for values in (counts, np.outer(*map(np.diff, edges)))
        )
        return cls((counts + prior) / areas, cell)

    def at(self, points: Floats) -> Floats:
        row, column = ((points[:, ::-1] + 0.5) // self.cell).clip(0, np.array(self.per_pixel.shape) - 1).astype(int).T
        return self.per_pixel[row, column]
