"""Labels and areas. They belong to positions on an image, so they outlive any model."""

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
    """What the user says of a place: it holds a source, it holds none, or they cannot tell."""

    SOURCE = "source"
    REJECT = "reject"
    UNSURE = "unsure"

    @classmethod
    def parse(cls, text: str) -> Verdict:
        """Read a verdict from text in any case."""
        if text.lower() not in list(cls):
            raise NovaError(f"The verdict '{text}' is neither 'source' nor 'reject' nor 'unsure'.")
        return cls(text.lower())


class AreaKind(StrEnum):
    """Every source in a reviewed area is marked. Nothing is learned from an ignored area."""

    REVIEWED = "reviewed"
    IGNORED = "ignored"


class Square(NamedTuple):
    """An upright part of an image, in 0-based pixels."""

    left: float
    right: float
    bottom: float
    top: float

    @classmethod
    def round(cls, x: float, y: float, reach: float) -> Self:
        """Make the square that extends `reach` pixels to each side of a position."""
        return cls(float(x - reach), float(x + reach), float(y - reach), float(y + reach))

    def holds(self, places: Ellipses) -> Mask:
        """Return which centres lie in the square."""
        return (places.x >= self.left) & (places.x <= self.right) & (places.y >= self.bottom) & (places.y <= self.top)


@dataclass(frozen=True)
class Label:
    """A verdict at a 0-based position on the image with this id."""

    image: int
    x: float
    y: float
    verdict: Verdict
    click: tuple[float, float] | None = None
    """Where the user pointed, if the label was snapped from there."""
    shape: tuple[float, float, float] | None = None
    """a, b and theta, if the user has set them."""
    audit_of: str | None = None
    """The checksum of the model, if the place was drawn at random from its detections."""
    class_name: str | None = None
    """The class of a source. Storing a name that the project does not have adds that class."""
    automatic: bool = False
    """Whether Nova made the label. An automatic label never replaces one of the user's."""


@dataclass(frozen=True, eq=False)
class Area:
    """A polygon of 0-based (x, y) corners on the image with this id."""

    image: int
    kind: AreaKind
    outline: Floats
    id: int = 0


@dataclass(frozen=True)
class ImageLabels:
    """The labels of one image, oldest first, with its areas."""

    ids: Integers
    ellipses: Ellipses
    """The axes are NaN where the user has set none."""
    verdicts: NDArray[np.str_]
    class_names: NDArray[np.str_]
    """The name is empty where the user has given no class."""
    automatic: Mask
    areas: list[Area]

    @property
    def points(self) -> Floats:
        """The (x, y) position of each label."""
        return self.ellipses.centres

    @property
    def is_source(self) -> Mask:
        """Which labels mark a source."""
        return self.verdicts == Verdict.SOURCE

    @property
    def sources(self) -> Floats:
        """The positions of the marked sources."""
        return self.points[self.is_source]

    @property
    def rejections(self) -> Floats:
        """The positions of the rejections."""
        return self.points[self.verdicts == Verdict.REJECT]

    @property
    def checksum(self) -> str:
        """A hash of the positions, shapes, verdicts and areas. Classes are no part of it."""
        areas = [(area.kind.value, area.outline.tolist()) for area in self.areas]
        # The row of ones keeps the hash equal to the LABELSUM card of catalogues that release 0.2.1 wrote.
        content = [*self.ellipses.columns.tolist(), [1.0] * len(self.ids)], self.verdicts.tolist(), areas
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]

    def within(self, kind: AreaKind, points: Floats) -> Mask:
        """Return which (x, y) points lie in an area of this kind."""
        inside = [inside_polygon(area.outline, points) for area in self.areas if area.kind is kind]
        return np.any([np.zeros(len(points), bool), *inside], axis=0)

    def updated(self, square: Square, inside: Self) -> Self:
        """Return a copy in which the labels `inside` take the place of those in a square."""
        kept = ~square.holds(self.ellipses)
        order = np.argsort(np.append(self.ids[kept], inside.ids), kind="stable")
        columns = {
            name: np.append(getattr(self, name)[kept], getattr(inside, name))[order]
            for name in ("ids", "verdicts", "class_names", "automatic")
        }
        ellipses = Ellipses.join([self.ellipses[kept], inside.ellipses])[order]
        return type(self)(ellipses=ellipses, areas=inside.areas, **columns)

    def as_labels(self, image: int) -> list[Label]:
        """Return the labels one by one, for storing on the image with this id."""
        rows = zip(self.ellipses.columns.T.tolist(), self.verdicts, self.class_names, self.automatic, strict=True)
        return [
            Label(
                image,
                x,
                y,
                Verdict(verdict),
                shape=None if np.isnan(a) else (a, b, theta),
                class_name=str(class_name) or None,
                automatic=bool(automatic),
            )
            for (x, y, a, b, theta), verdict, class_name, automatic in rows
        ]
