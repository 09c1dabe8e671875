"""The light profiles of sources as they are before the PSF blurs them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.psf.table import Psf

RADIUS_PER_SIGMA = 1.4
"""The half-light radius of a disc galaxy, in sigmas of its adaptive moments."""
TYPICAL_INDEX = 2.0
"""It lies halfway between a disc's 1 and an elliptical's 4, in the logarithm."""
_CLEARLY_EXTENDED = 1.3
"""A source that is this much wider than a star starts as a galaxy. The fit then decides."""
_FLATTEST_GUESS = 0.3
"""The smallest axis ratio that a fit starts from."""


@dataclass(frozen=True, eq=False)
class Profiles(Ellipses):
    """Stars and Sersic galaxies. `a` and `b` are the semi-axes that hold half of the light, and are 0 for a star."""

    index: Floats
    """The Sersic index, or NaN for a star."""
    flux: Floats
    """The total flux in the unit of the pixels, or NaN before it has been fitted."""

    @classmethod
    def empty(cls) -> Self:
        return cls(*np.empty((7, 0)))

    @classmethod
    def of_shapes(cls, half_light: Ellipses, index: ArrayLike, flux: ArrayLike = np.nan) -> Self:
        """Make profiles from their half-light ellipses. A row whose index is NaN is a star."""
        indices, fluxes = (np.full(len(half_light), values, float) for values in (index, flux))
        x, y, a, b, theta = half_light.columns
        a, b, theta = np.where(np.isnan(indices), 0.0, [a, b, theta])
        return cls(x, y, a, b, theta, indices, fluxes)

    @classmethod
    def stars(cls, x: ArrayLike, y: ArrayLike) -> Self:
        """Make point sources at 0-based positions."""
        return cls.of_shapes(Ellipses.of(x, y), np.nan)

    @classmethod
    def guess(cls, exposure: Exposure, seen: Ellipses) -> Self:
        """Make the profiles that a fit starts from, out of the adaptive moments of the sources as they are seen.

        Sources that are profiles already are returned as they are.
        """
        if isinstance(seen, cls):
            return seen
        star = exposure.psf.star
        intrinsic = Ellipses.from_moments(seen.x, seen.y, seen.moments - star.moments).grown(RADIUS_PER_SIGMA)
        a = np.maximum(intrinsic.a, star.size)
        half_light = Ellipses(seen.x, seen.y, a, np.maximum(intrinsic.b, _FLATTEST_GUESS * a), intrinsic.theta)
        extended = (seen.size > _CLEARLY_EXTENDED * star.size) & ~saturated_stars(exposure, seen)
        return cls.of_shapes(half_light, np.where(extended, TYPICAL_INDEX, np.nan))

    @property
    def is_galaxy(self) -> Mask:
        return ~np.isnan(self.index)

    def as_seen(self, psf: Psf, scale: float = 1.0) -> Ellipses:
        """Return roughly the adaptive moments that the sources have under this PSF, with its width times `scale`."""
        return Ellipses.from_moments(self.x, self.y, self.moments / RADIUS_PER_SIGMA**2 + scale**2 * psf.star.moments)


def saturated_stars(exposure: Exposure, seen: Ellipses) -> Mask:
    """Return which sources look wide only because their cores are saturated.

    A galaxy with a saturated nucleus is not among them, since most of its core is still unsaturated.
    """
    if exposure.saturated is None:
        return np.zeros(len(seen), bool)
    core = (seen.size / 2 - exposure.psf.star.size).clip(0)
    ring = [seen.shifted(dx * core, dy * core) for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    return np.sum([points.values_in(exposure.saturated) for points in ring], axis=0) >= 2
