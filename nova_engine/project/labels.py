"""The user's verdicts and areas. They belong to positions, so they outlive any model."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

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


class Square(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    @classmethod
    def round(cls, x: float, y: float, reach: float) -> Self:
        return cls(float(x - reach), float(x + reach), float(y - reach), float(y + reach))

    def holds(self, places: Ellipses) -> Mask:
        return (places.x >= self.left) & (places.x <= self.right) & (places.y >= self.bottom) & (places.y <= self.top)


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

    def updated(self, square: Square, inside: Self) -> Self:
        """With newer labels in place of those in a square."""
        kept = ~square.holds(self.ellipses)
        order = np.argsort(ids := np.append(self.ids[kept], inside.ids), kind="stable")
        ellipses = Ellipses.join([self.ellipses[kept], inside.ellipses])
        verdicts = np.append(self.verdicts[kept], inside.verdicts)
        return type(self)(ids[order], ellipses[order], verdicts[order], inside.areas)

    def as_labels(self, image: int) -> list[Label]:
        return [
            Label(image, x, y, Verdict(verdict), shape=None if np.isnan(a) else (a, b, theta))
            for (x, y, a, b, theta), verdict in zip(self.ellipses.columns.T.tolist(), self.verdicts, strict=True)
        ]
