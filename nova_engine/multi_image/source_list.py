"""The one list of sources that is measured on every image, with the shapes that they have before the PSF."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from astropy.coordinates import SkyCoord

from nova_engine.errors import NovaError
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Integers, Mask
from nova_engine.geometry.matching import inside_any
from nova_engine.io.wcs import sky_to_pixels
from nova_engine.multi_image.light_curves import MOST_CANDIDATES
from nova_engine.multi_image.registration import onto_stars, register
from nova_engine.multi_image.shapes import fit_shapes
from nova_engine.multi_image.star_field import StarField
from nova_engine.multi_image.transform import Transform
from nova_engine.photometry.profiles import Profiles

CLEAR_SIGMAS = 4.0
"""A peak that shows on one image only is fitted if it lies this far from every known source. A nearer one would take
light from its neighbour on some images and not on others."""


@dataclass(frozen=True, eq=False)
class SourceList:
    """Sources in the pixels of a reference image.

    The rows are the `listed` sources, then unlisted stars that may serve for comparison, and then the other unlisted
    neighbours. The last are fitted so that no source takes in their light, and have no number.
    """

    name: str
    """The reference image's."""
    checksum: str
    field: StarField
    profiles: Profiles
    numbers: Integers
    listed: int
    sky: SkyCoord | None = None
    """The listed sources' places, if they were given on the sky. They may then lie far off the reference image."""

    @classmethod
    def on(cls, name: str, exposure: Exposure, seen: Ellipses, numbers: Integers, sky: SkyCoord | None = None) -> Self:
        """Fit the shapes of sources on a reference image, and find their neighbours. Unknown axes are NaN."""
        field = StarField.of(exposure)
        listed, neighbours = fit_shapes(exposure, field, seen)
        neighbours = neighbours[np.lexsort((-neighbours.flux, neighbours.is_galaxy))]
        candidates = min(MOST_CANDIDATES, int((~neighbours.is_galaxy).sum()))
        numbers = np.append(numbers, numbers.max() + 1 + np.arange(candidates))
        return cls(name, exposure.frame.checksum, field, Profiles.join([listed, neighbours]), numbers, len(seen), sky)

    def rows_of(self, numbers: Iterable[int]) -> Integers:
        """Return the rows of the sources with these NUMBERs."""
        rows = {number: row for row, number in enumerate(self.numbers.tolist())}
        try:
            return np.array([rows[number] for number in numbers], int)
        except KeyError as error:
            raise NovaError(f"No source has the NUMBER {error.args[0]}.") from None

    def placed_on(self, name: str, exposure: Exposure, aligned: bool = False) -> tuple[Profiles, Transform | None]:
        """Return the rows on another image, followed by what shows only there. A row that is not on it may be NaN.

        The transform is None if the sources were placed by the image's own WCS alone.
        """
        field = StarField.of(exposure)
        by_own_wcs = self.sky is not None and field.wcs is not None
        try:
            transform = self._transform_to(name, exposure, field, aligned)
            profiles = self.profiles.with_geometry(transform.ellipses(self.profiles))
            profiles = Profiles.of_shapes(profiles, profiles.index)
        except NovaError:
            if not by_own_wcs:
                raise
            transform, profiles = None, Profiles.stars(np.full(len(self.profiles), np.nan), np.nan)
        if by_own_wcs:
            beyond = np.isnan(profiles.x) | ~self.field.holds(self.profiles.centres)
            profiles = self._with_those_beyond(profiles, beyond[: self.listed], exposure, field)
        known = profiles[np.isfinite(profiles.x)].as_seen(exposure.psf).grown(CLEAR_SIGMAS)
        newcomers = field.stars[~inside_any(known, field.stars)]
        return Profiles.join([profiles, Profiles.stars(*newcomers.T)]), transform

    def _transform_to(self, name: str, exposure: Exposure, field: StarField, aligned: bool) -> Transform:
        if aligned and field.shape != self.field.shape:
            raise NovaError(f"{name} cannot be on the pixel grid of {self.name}, since its size differs.")
        if aligned or exposure.frame.checksum == self.checksum:
            return Transform(self.field, field)
        return register(self.field, field, name)

    def _with_those_beyond(self, profiles: Profiles, beyond: Mask, exposure: Exposure, field: StarField) -> Profiles:
        """Place the sources that the reference image lacks by this image's WCS, and fit their shapes here."""
        if not beyond.any():
            return profiles
        points = onto_stars(sky_to_pixels(field.wcs, self.sky, field.shape), field)
        rows = np.flatnonzero(beyond & field.holds(points))
        if not len(rows):
            return profiles
        shapes, _ = fit_shapes(exposure, field, Ellipses.circles(points[rows], np.nan))
        index = profiles.index.copy()
        index[rows] = shapes.index
        return Profiles.of_shapes(profiles.with_geometry(shapes, rows), index)
