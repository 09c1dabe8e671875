"""The places in one image where a verdict would tell most, and what each looks like."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.matching import inside_any, pair_up
from nova_engine.geometry.moments import matched_snr
from nova_engine.network.encoding import reach
from nova_engine.sources import Sources

REASONS = (
    "the model is in doubt",
    "two views of it disagree",
    "detected, but SEP has nothing here",
    "possible miss: SEP has a candidate here",
    "detected, and unlike what you have answered",
)
MOST_PER_IMAGE = 1000
# On the scale of the model's doubt, which is 1 for a score at the threshold.
SEP_DISAGREES, ANY_PLACE = 0.6, 0.7
CLEAR_SNR = 8.0
"""Below this a person can hardly tell either, and the answer teaches little."""
_PITCH, _STAMP = 2.0, 9


@dataclass(frozen=True)
class Cases:
    points: Floats
    score: Floats
    priority: Floats
    reason: Integers
    """An index into `REASONS`."""
    looks: Floats
    """A small stamp for each, of unit length, by which alike cases are known."""

    @classmethod
    def find(
        cls, scored: Sources, second_view: Sources, threshold: float, candidates: Ellipses, snr_image: Floats
    ) -> Self:
        unseen = candidates[~inside_any(reach(scored), candidates.centres)]
        places = Sources.join([scored, Sources.at(Ellipses.circles(unseen.centres, unseen.size.clip(1, 6)), score=0)])
        accepted = places.score >= threshold
        seen_by_sep = inside_any(reach(candidates), places.centres)
        other_score = np.append(second_view.score, 0)[pair_up(reach(second_view), places.centres)]
        signals = np.array([
            np.interp(places.score, [0, threshold, 1], [0, 1, 0]),
            abs(places.score - other_score),
            SEP_DISAGREES * (accepted & ~seen_by_sep),
            SEP_DISAGREES * (~accepted & seen_by_sep),
            ANY_PLACE * accepted,
        ])  # fmt: skip
        # Drawn at random, so that a large frame's cases stay a fair picture of it.
        rng = np.random.default_rng(0)
        rows = np.argsort(rng.exponential(size=len(places)) / (signals.sum(0) + 1e-9))[:MOST_PER_IMAGE]
        places, signals = places[rows], signals[:, rows]
        reasons = np.where(signals[:-1].max(0) > 0.3, signals[:-1].argmax(0), len(REASONS) - 1)
        clarity = (matched_snr(snr_image, places) / CLEAR_SNR).clip(0.1, 1) ** 3
        return cls(places.centres, places.score, signals.sum(0) * clarity, reasons, _looks(snr_image, places))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, rows: Mask | Integers) -> Self:
        return type(self)(*(values[rows] for values in self.arrays.values()))

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _looks(snr_image: Floats, places: Ellipses) -> Floats:
    offsets = _PITCH * (np.arange(2 * _STAMP) / 2 - _STAMP / 2 + 0.25)
    at = np.broadcast_arrays(places.y[:, None, None] + offsets[:, None], places.x[:, None, None] + offsets)
    fine = np.nan_to_num(ndimage.map_coordinates(snr_image, at, order=1, mode="nearest"))
    stamps = np.arcsinh(fine.reshape(-1, _STAMP, 2, _STAMP, 2).mean((2, 4)) / 3).reshape(-1, _STAMP**2)
    stamps -= np.median(stamps, axis=1, keepdims=True)
    return stamps / (np.linalg.norm(stamps, axis=1, keepdims=True) + 0.5)
