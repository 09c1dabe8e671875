"""A map from the pixels of one image to those of another."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from astropy.wcs import WCS

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.io.wcs import sky_to_pixels
from nova_engine.multi_image.star_field import StarField

# A position is the complex number x + iy. These are the powers of it and of its conjugate that a correction adds:
# a shift, then a rotation and a scale, then a shear, and then distortions of the second and the third degree.
_POWERS = np.array([(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3)])
_TERM_COUNTS = (0, 1, 2, 3, 6, 10)
"""The numbers of those terms that are tried, from no correction to the third degree."""
_AFFINE_TERMS = 3
STARS_PER_DISTORTION_TERM = 5
"""Fewer would let a distortion bend freely between them."""
TERM_PENALTY = 12.0
"""The fall in chi-squared that earns a term its place. Noise gives as much once in 400 times."""


@dataclass(frozen=True, eq=False)
class Correction:
    """A polynomial displacement. Its distortion stops growing beyond the stars that it was fitted on."""

    centre: complex = 0j
    reach: float = 1.0
    coefficients: np.ndarray = field(default_factory=lambda: np.zeros(0, complex))

    @classmethod
    def fit(cls, points: Floats, targets: Floats, errors: Floats) -> Self:
        """Fit the simplest correction that the pairs of points call for."""
        places, offsets = _complex(points), _complex(targets - points) / errors
        blank = cls(places.mean(), max(1.0, abs(places - places.mean()).max()))
        terms = blank._terms(places) / errors[:, None]
        counts = [n for n in _TERM_COUNTS if len(places) >= n * (STARS_PER_DISTORTION_TERM if n > _AFFINE_TERMS else n)]
        solutions = [np.linalg.lstsq(terms[:, :count], offsets)[0] for count in counts]
        chi2 = np.array([(abs(offsets - terms[:, : len(each)] @ each) ** 2).sum() for each in solutions])
        # Blends make centroids scatter more than their errors say.
        excess = max(1.0, chi2[-1] / max(1, 2 * (len(places) - counts[-1])))
        return replace(blank, coefficients=solutions[np.argmin(chi2 / excess + TERM_PENALTY * np.array(counts))])

    def __call__(self, points: Floats) -> Floats:
        """Return the displacement at each (x, y) point."""
        offsets = self._terms(_complex(points))[:, : len(self.coefficients)] @ self.coefficients
        return np.column_stack([offsets.real, offsets.imag])

    def _terms(self, places: np.ndarray) -> np.ndarray:
        scaled = ((places - self.centre) / self.reach)[:, None]
        with np.errstate(invalid="ignore"):
            scaled = np.where(_POWERS.sum(axis=1) > 1, scaled / np.maximum(1, abs(scaled)), scaled)
            return scaled ** _POWERS[:, 0] * scaled.conj() ** _POWERS[:, 1]


@dataclass(frozen=True, eq=False)
class Transform:
    """Maps 0-based (x, y) points of `origin` to `target`: through the sky or not, then a matrix, then a correction."""

    origin: StarField
    target: StarField
    through_sky: bool = False
    matrix: Floats = field(default_factory=lambda: np.eye(2))
    shift: Floats = field(default_factory=lambda: np.zeros(2))
    correction: Correction = field(default_factory=Correction)
    matched: int = 0
    """How many stars confirm it."""

    def __call__(self, points: Floats) -> Floats:
        """Map rows of (x, y). A point that the target's WCS cannot show becomes NaN."""
        return self.corrected(self.uncorrected(points))

    def uncorrected(self, points: Floats) -> Floats:
        """Map points without the final correction."""
        if self.through_sky:
            points = _through_sky(points, self.origin.wcs, self.target)
        return points @ self.matrix.T + self.shift

    def corrected(self, points: Floats) -> Floats:
        """Apply the final correction alone."""
        return points + self.correction(points)

    def inverse(self, points: Floats) -> Floats:
        """Map points of the target back to the origin."""
        before = points
        for _ in range(4):  # The correction changes slowly, so this converges at once.
            before = points - self.correction(before)
        before = (before - self.shift) @ np.linalg.inv(self.matrix).T
        return _through_sky(before, self.target.wcs, self.origin) if self.through_sky else before

    def ellipses(self, ellipses: Ellipses, backwards: bool = False) -> Ellipses:
        """Map the centres, sizes and angles of ellipses to the target, or `backwards` to the origin."""
        points = np.vstack([ellipses.centres + step for step in ((0, 0), (1, 0), (0, 1))])
        centres, along_x, along_y = np.split(self.inverse(points) if backwards else self(points), 3)
        jacobian = np.stack([along_x - centres, along_y - centres], axis=-1)
        xx, yy, xy = ellipses.moments
        moments = np.einsum("nij,jkn,nlk->iln", jacobian, np.array([[xx, xy], [xy, yy]]), jacobian)
        return Ellipses.from_moments(centres[:, 0], centres[:, 1], moments[[0, 1, 0], [0, 1, 1]])

    @property
    def scale(self) -> float:
        """The target's pixels to a pixel of the origin, at the middle of the target."""
        middle = self.inverse(np.array([self.target.shape[::-1]]) / 2)
        return float(self.ellipses(Ellipses.circles(middle)).size[0])


def _through_sky(points: Floats, wcs: WCS, target: StarField) -> Floats:
    mapped, known = np.full(points.shape, np.nan), np.isfinite(points).all(axis=1)
    if known.any():
        mapped[known] = sky_to_pixels(target.wcs, wcs.pixel_to_world(*points[known].T), target.shape)
    return mapped


def _complex(points: Floats) -> np.ndarray:
    return points[:, 0] + 1j * points[:, 1]
