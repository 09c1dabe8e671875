"""The user's verdicts and areas. They belong to positions, so they outlive any model."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.polygons import inside_polygon


class Verdict(StrEnum):
    SOURCE = "source"
    REJECT = "reject"
    UNSURE = "unsure"

    @classmethod
    def parse(cls, text: str) -> "Verdict":
        if text.lower() not in list(cls):
            raise NovaError(f"The verdict '{text}' is neither 'source' nor 'reject' nor 'unsure'.")
        return cls(text.lower())


class AreaKind(StrEnum):
    REVIEWED = "reviewed"
    IGNORED = "ignored"


@dataclass(frozen=True)
class Label:
    image: int
    x: float
    y: float
    verdict: Verdict
    click: tuple[float, float] | None = None
    """Where the user pointed, if the label was snapped from there."""
    shape: tuple[float, float, float] | None = None
    """a, b and theta, if the user has set them."""
    audit_of: str | None = None


@dataclass(frozen=True, eq=False)
class Area:
    image: int
    kind: AreaKind
    outline: Floats
    id: int = 0


@dataclass(frozen=True)
class ImageLabels:
    """The labels of one image. `ellipses` has axes of NaN where the user has set none."""

    ids: Integers
    ellipses: Ellipses
    verdicts: NDArray[np.str_]
    areas: list[Area]

    @property
    def points(self) -> Floats:
        return self.ellipses.centres

    @property
    def is_source(self) -> Mask:
        return self.verdicts == Verdict.SOURCE

    @property
    def sources(self) -> Floats:
        return self.points[self.is_source]

    @property
    def rejections(self) -> Floats:
        return self.points[self.verdicts == Verdict.REJECT]

    @property
    def checksum(self) -> str:
        areas = [(area.kind.value, area.outline.tolist()) for area in self.areas]
        return hashlib.sha256(
            repr((self.ellipses.columns.tolist(), self.verdicts.tolist(), areas)).encode()
        ).hexdigest()[:16]

    def within(self, kind: AreaKind, points: Floats) -> Mask:
        inside = [inside_polygon(area.outline, points) for area in self.areas if area.kind is kind]
        return np.any([np.zeros(len(points), bool), *inside], axis=0)

    def as_labels(self, image: int) -> list[Label]:
        return [
            Label(image, x, y, Verdict(verdict), shape=None if np.isnan(a) else (a, b, theta))
            for (x, y, a, b, theta, _), verdict in zip(self.ellipses.columns.T.tolist(), self.verdicts, strict=True)
        ]
