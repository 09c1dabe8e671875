"""Average precision and recall at an IoU of 0.5, as PASCAL VOC defines them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.matching import points_inside
from nova_engine.geometry.overlap import Shape, iou
from nova_engine.sources import Sources

LEAST_IOU = 0.5
SNR_BANDS = {"extreme": (-np.inf, 5), "moderate": (5, 15), "trivial": (15, np.inf)}


@dataclass(frozen=True)
class Outcome:
    """How some detections match the true sources."""

    scores: Floats
    is_hit: Mask
    """For each detection, whether it is the match of a true source."""
    is_found: Mask
    """For each true source, whether any detection matches it."""

    @classmethod
    def of(cls, found: Sources, truth: Ellipses, shape: Shape) -> Self:
        """Match each detection with the source that it overlaps most. Of several on one source, the best is a hit."""
        # Convex shapes with an IoU of a half hold each other's centres, and a box reaches this far beyond its ellipse.
        source, detection, _ = points_inside(truth.grown(1.5), found.centres)
        overlap = iou(truth[source], found[detection], shape)
        order = np.lexsort((-overlap, detection))
        claims = order[np.diff(detection[order], prepend=-1) != 0]
        claims = claims[overlap[claims] >= LEAST_IOU]
        claims = claims[np.argsort(-found.score[detection[claims]], kind="stable")]
        hits = claims[np.unique(source[claims], return_index=True)[1]]
        return cls(found.score, np.isin(range(len(found)), detection[hits]), np.isin(range(len(truth)), source[hits]))

    @classmethod
    def join(cls, images: Sequence[Self]) -> Self:
        """Join the outcomes of several images."""
        return cls(
            *(np.concatenate([getattr(one, name) for one in images]) for name in ("scores", "is_hit", "is_found"))
        )

    @property
    def curve(self) -> tuple[Floats, Floats]:
        """Recall and precision, as the cut on the score falls."""
        hits = self.is_hit[np.argsort(-self.scores, kind="stable")].cumsum()
        return hits / len(self.is_found), hits / np.arange(1, len(hits) + 1)

    @property
    def average_precision(self) -> float:
        """The area under the curve, with each precision raised to the best at any higher recall."""
        recall, precision = self.curve
        return float(np.diff(recall, prepend=0) @ np.maximum.accumulate(precision[::-1])[::-1])

    @property
    def recall(self) -> float:
        """The share of the true sources that are found at any score."""
        return float(self.is_found.mean())

    def f1(self, threshold: float) -> float:
        """Return the harmonic mean of the precision and the recall of the detections that reach a threshold."""
        hits = self.is_hit[self.scores >= threshold]
        return float(2 * hits.sum() / (len(hits) + len(self.is_found)))

    def recall_by_band(self, snr: Floats) -> dict[str, float | None]:
        """Return the recall in each band of S/N, or None for a band with no source."""
        bands = {name: self.is_found[(snr > low) & (snr <= high)] for name, (low, high) in SNR_BANDS.items()}
        return {name: float(found.mean()) if len(found) else None for name, found in bands.items()}
