"""The measure of every accuracy benchmark: missed sources plus spurious detections, for each 100 required sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.table import Table
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching

from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.matching import points_inside


@dataclass(frozen=True)
class Truth:
    circles: Ellipses
    """A detection must lie inside a source's circle to pair with it."""
    required: np.ndarray
    """The other sources count neither as missed nor, when they are detected, as spurious."""
    scored_area: np.ndarray | None

    @classmethod
    def beside(cls, image: Path) -> Truth:
        table, area = Table.read(image.with_suffix(".truth.csv")), image.with_suffix(".scored.npz")
        circles = Ellipses.of(table["x"], table["y"], table["radius"], table["radius"])
        return cls(circles, np.asarray(table["required"]) == 1, np.load(area)["scored"] if area.exists() else None)

    def errors(self, points: np.ndarray) -> int:
        if self.scored_area is not None:
            points = points[Ellipses.circles(points).values_in(self.scored_area)]
        missed = self.required.sum() - _most_pairs(self.circles[self.required], points)
        return int(missed + len(points) - _most_pairs(self.circles, points))


def errors_per_100(truths: Sequence[Truth], found: Sequence[np.ndarray]) -> float:
    """`found` holds the 0-based (x, y) detections of each frame."""
    return 100 * sum(map(Truth.errors, truths, found, strict=True)) / sum(int(truth.required.sum()) for truth in truths)


def _most_pairs(circles: Ellipses, points: np.ndarray) -> int:
    rows, columns, _ = points_inside(circles, points)
    graph = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(circles), len(points)))
    return int(np.count_nonzero(maximum_bipartite_matching(graph) >= 0)) if len(rows) else 0
