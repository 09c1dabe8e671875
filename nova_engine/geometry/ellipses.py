"""Ellipses as columns of arrays. docs/catalogue.md defines the coordinates."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Rows = Mask | Integers | slice | list[int]

FWHM_PER_SIGMA = 2.3548
DRAWN_SIGMAS = 2.5
"""The multiple of the 1-sigma ellipse that is drawn, and that the heatmap fills."""


def wrap_angle(theta: Floats) -> Floats:
    """Return the angle of the same axis in [-pi/2, pi/2)."""
    return (theta + np.pi / 2) % np.pi - np.pi / 2


@dataclass(frozen=True, eq=False)
class Ellipses:
    """Geometry alone: 0-based centres, 1-sigma semi-axes `a >= b`, and `theta` in radians from +x towards +y."""

    x: Floats
    y: Floats
    a: Floats
    b: Floats
    theta: Floats

    @staticmethod
    def of(x: ArrayLike, y: ArrayLike, a: ArrayLike = 1.0, b: ArrayLike = 1.0, theta: ArrayLike = 0.0) -> Ellipses:
        """Broadcast the columns, and put axes and angles in the convention."""
        x, y, a, b, theta = np.array(np.broadcast_arrays(np.atleast_1d(x), y, a, b, theta), float)
        return Ellipses(x, y, np.maximum(a, b), np.minimum(a, b), wrap_angle(theta + (b > a) * np.pi / 2))

    @classmethod
    def empty(cls) -> Self:
        return cls(*np.empty((5, 0)))

    @staticmethod
    def circles(points: Floats, radius: ArrayLike = 1.0) -> Ellipses:
        """Make circles round rows of (x, y)."""
        return Ellipses.of(points[:, 0], points[:, 1], radius, radius, 0.0)

    @staticmethod
    def from_moments(x: ArrayLike, y: ArrayLike, moments: Floats) -> Ellipses:
        """Make ellipses from their second moments, given as the rows xx, yy and xy."""
        xx, yy, xy = moments
        mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
        a, b = np.sqrt(np.maximum([mean + spread, mean - spread], 1e-12))
        return Ellipses.of(x, y, a, b, np.arctan2(2 * xy, xx - yy) / 2)

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        parts = [cls.empty(), *parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def columns(self) -> Floats:
        """The geometry as one array, whose rows are x, y, a, b and theta."""
        return np.array([self.x, self.y, self.a, self.b, self.theta])

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """Every field by its name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def with_geometry(self, other: Ellipses, rows: Rows = slice(None)) -> Self:
        """Return a copy in which these rows have the ellipses of `other`, and keep their other fields."""
        x, y, a, b, theta = columns = self.columns
        columns[:, rows] = other.columns
        return replace(self, x=x, y=y, a=a, b=b, theta=theta)

    @property
    def centres(self) -> Floats:
        return np.column_stack([self.x, self.y])

    @property
    def size(self) -> Floats:
        """The radius of the circle of equal area."""
        return np.sqrt(self.a * self.b)

    @property
    def moments(self) -> Floats:
        """Second moments, as the rows xx, yy and xy."""
        cos, sin, aa, bb = np.cos(self.theta), np.sin(self.theta), self.a**2, self.b**2
        return np.array([aa * cos**2 + bb * sin**2, aa * sin**2 + bb * cos**2, (aa - bb) * cos * sin])

    def shifted(self, dx: float | Floats, dy: float | Floats) -> Self:
        return replace(self, x=self.x + dx, y=self.y + dy)

    def grown(self, factor: float | Floats, blur: float = 0.0) -> Self:
        """Multiply the axes by `factor`, and add `blur` pixels in quadrature."""
        return replace(self, a=np.hypot(self.a * factor, blur), b=np.hypot(self.b * factor, blur))

    def rescaled(self, factor: float) -> Self:
        """Return the ellipses as they lie on the frame once it has `factor` times as many pixels along each side."""
        if factor == 1:
            return self
        return replace(self.grown(factor), x=(self.x + 0.5) * factor - 0.5, y=(self.y + 0.5) * factor - 0.5)

    def values_in(self, image: NDArray[Any]) -> NDArray[Any]:
        """Return the value of the pixel nearest to each centre."""
        y, x = (
            np.rint(place).astype(int).clip(0, side - 1)
            for place, side in zip((self.y, self.x), image.shape, strict=True)
        )
        return image[y, x]

    def along_axes(self, rows: Integers, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """Return where each point lies along the major and minor axis of its row's ellipse, in semi-axes."""
        dx, dy = np.subtract(x, self.x[rows]), np.subtract(y, self.y[rows])
        cos, sin = np.cos(self.theta)[rows], np.sin(self.theta)[rows]
        return (dx * cos + dy * sin) / self.a[rows], (dy * cos - dx * sin) / self.b[rows]

    def outlines(self, vertices: int) -> Floats:
        """Return closed outlines, of shape (ellipses, vertices + 1, xy)."""
        turn = np.linspace(0, 2 * np.pi, vertices + 1)
        return self._from_axes(np.cos(turn), np.sin(turn))

    def boxes(self) -> Floats:
        """Return the corners of the rotated boxes round the ellipses, anticlockwise, of shape (ellipses, 4, xy)."""
        return self._from_axes(*np.array([[1.0, -1, -1, 1], [1, 1, -1, -1]]))

    def _from_axes(self, u: Floats, v: Floats) -> Floats:
        points = np.outer(self.a, u) + 1j * np.outer(self.b, v)
        points = points * np.exp(1j * self.theta)[:, None] + (self.x + 1j * self.y)[:, None]
        return np.stack([points.real, points.imag], axis=-1)

    def on_frame(self, shape: tuple[int, ...], margin: float | Floats = 0.0) -> Mask:
        """Return which centres lie on an image of this shape, or within `margin` of it."""
        height, width = shape
        reach = 0.5 + margin
        return (self.x >= -reach) & (self.x < width - 1 + reach) & (self.y >= -reach) & (self.y < height - 1 + reach)
