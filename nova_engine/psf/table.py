"""A point-spread function as an oversampled table that varies smoothly over the frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike
from scipy import ndimage

from nova_engine.geometry.ellipses import FWHM_PER_SIGMA, Ellipses, Floats
from nova_engine.psf.moments import fit_gaussian
from nova_engine.psf.stamps import add_stars, evaluate_stamp

MARGIN = 2
"""Rows of zeros round the table, which cubic interpolation reads at its edge."""
_SAMPLES_PER_SIGMA = 2.2
"""With this many, cubic interpolation is right to 0.2% of the peak."""
_MOST_OVERSAMPLING = 4
_MOFFAT_REACH = 6.0
"""In FWHM. A Moffat profile with a beta of 3 has 0.07% of its flux further out."""
HIGHEST_DEGREE = 4
_CORE_LEVEL = 0.1
"""The share of the peak above which the light is the star's lobes, and not its wings."""
_NEGLIGIBLE_SHIFT = 0.01
"""In pixels."""


def oversampling_for(sigma: float) -> int:
    """Return the number of samples to a pixel that a PSF with this narrowest sigma needs."""
    return int(np.clip(np.ceil(_SAMPLES_PER_SIGMA / sigma), 1, _MOST_OVERSAMPLING))


def table_axis(radius: int, oversampling: int) -> Floats:
    """Return the offsets from the star, in pixels, of the samples along one side of a table."""
    half = radius * oversampling + MARGIN
    return np.arange(-half, half + 1) / oversampling


def term_count(degree: int) -> int:
    """Return the number of terms that a polynomial in x and y of this total degree has."""
    return (degree + 1) * (degree + 2) // 2


def polynomial_terms(x: ArrayLike, y: ArrayLike, shape: tuple[int, ...], degree: int) -> Floats:
    """Return the Legendre products up to a total degree, as (..., terms), at positions on a frame of this shape."""
    across, down = (
        legendre.legvander(np.clip((2 * np.asarray(place, float) + 1) / side - 1, -1, 1), degree)
        for place, side in zip(np.broadcast_arrays(x, y), shape[::-1], strict=True)
    )
    orders = [(total - of_y, of_y) for total in range(degree + 1) for of_y in range(total + 1)]
    terms = np.stack([across[..., of_x] * down[..., of_y] for of_x, of_y in orders], axis=-1)
    return terms.reshape(*np.broadcast(x, y).shape, len(orders))


@dataclass(frozen=True, eq=False)
class Psf:
    """The image of a point source of unit total flux, anywhere on a frame.

    Attributes
    ----------
    basis : array of shape (terms, n, n)
        The share of a star's flux that falls in a pixel whose centre lies at each offset from the star. `n` is odd,
        and the star is at the middle sample. The first plane is the mean over the frame. The others hold no flux,
        and are multiplied by `terms_at`.
    oversampling : int
        The number of samples to a pixel, along each axis.
    stars : int
        The number of stars that it was measured on. It is 0 if it was given or assumed.
    frame_shape : tuple of int
        The (height, width) of the frame over which it varies.
    """

    basis: Floats
    oversampling: int
    stars: int = 0
    frame_shape: tuple[int, ...] = (1, 1)

    @classmethod
    def moffat(cls, fwhm: float, beta: float = 3.0) -> Self:
        """Make a round Moffat profile, integrated over each pixel.

        Parameters
        ----------
        fwhm : float
            The full width at half maximum before that integration, in pixels.
        beta : float
            The profile's index. About 3 is ordinary seeing, and a large one is a Gaussian.

        Returns
        -------
        Psf
        """
        oversampling = oversampling_for(fwhm / FWHM_PER_SIGMA)
        radius = int(np.ceil(_MOFFAT_REACH * fwhm)) + 1
        axis = table_axis(radius, oversampling)
        alpha = fwhm / (2 * np.sqrt(2 ** (1 / beta) - 1))
        nodes, weights = legendre.leggauss(2 * oversampling)
        squares = ((axis[:, None] + nodes / 2) / alpha) ** 2
        table = np.einsum("jlik,l,k->ji", (1 + squares[..., None, None] + squares) ** -beta, weights, weights)
        return cls.normalised(table[None] * (np.hypot(axis, axis[:, None]) < radius), oversampling)

    @classmethod
    def from_image(cls, image: ArrayLike, oversampling: int = 1) -> Psf:
        """Make a PSF from an image of a star, whose centre is the centre of the image.

        Parameters
        ----------
        image : array
            The star as the detector's pixels see it, with no sky, in any unit.
        oversampling : int
            The number of the image's samples to one of the frame's pixels, along each axis.

        Returns
        -------
        Psf
        """
        values = np.nan_to_num(np.asarray(image, float), posinf=0, neginf=0)
        radius = int(np.ceil(max(values.shape) / (2 * oversampling)))

        def resampled(samples: int) -> Psf:
            axis = table_axis(radius, samples) * oversampling
            places = np.meshgrid(*((side - 1) / 2 + axis for side in values.shape), indexing="ij")
            return cls.normalised(ndimage.map_coordinates(values, places, order=5, mode="grid-constant")[None], samples)

        # The table's own interpolation is less exact than this spline, and needs finer samples.
        coarse = resampled(min(oversampling, _MOST_OVERSAMPLING))
        needed = oversampling_for(float(coarse.star.b[0]))
        return coarse if needed == coarse.oversampling else resampled(needed)

    @classmethod
    def normalised(
        cls, basis: Floats, oversampling: int, stars: int = 0, frame_shape: tuple[int, ...] = (1, 1)
    ) -> Self:
        """Make a PSF from a basis of any scale, so that a star has unit flux everywhere on the frame."""
        flux = basis.sum((1, 2)) / oversampling**2
        basis = basis / flux[0]
        basis[1:] -= (flux[1:] / flux[0])[:, None, None] * basis[0]
        return cls(np.ascontiguousarray(basis, np.float64), oversampling, stars, frame_shape)

    @property
    def radius(self) -> int:
        """The distance from a star, in pixels, beyond which the table holds no light."""
        return (self.basis.shape[1] // 2 - MARGIN) // self.oversampling

    @property
    def axis(self) -> Floats:
        """The offsets from the star, in pixels, of the samples along either side of the table."""
        return table_axis(self.radius, self.oversampling)

    @property
    def degree(self) -> int:
        """The degree of the polynomial by which it varies over the frame."""
        return [term_count(degree) for degree in range(HIGHEST_DEGREE + 1)].index(len(self.basis))

    @cached_property
    def noise_area(self) -> float:
        """The noise-equivalent area in pixels: a faint star's flux error is the sky's noise times its square root."""
        return float(self.oversampling**2 / (self.basis[0] ** 2).sum())

    @cached_property
    def star(self) -> Ellipses:
        """One row at (0, 0), with the adaptive moments of a star, averaged over the frame."""
        # A narrow start settles on the central lobe of a doubled star, and grows to span a ring or a trail.
        start = Ellipses.circles(np.zeros((1, 2)), np.sqrt(self.noise_area / (8 * np.pi)))
        return self._matching_gaussian(start, recentre=False)[0]

    def ring_means(self) -> Floats:
        """Return the table's mean at each whole number of pixels from the star, from its centre outwards."""
        ring = np.rint(np.hypot(self.axis, self.axis[:, None])).astype(int).ravel()
        return np.bincount(ring, self.basis[0].ravel()) / np.bincount(ring).clip(1)

    def recentred(self) -> Self:
        """Return the PSF centred on the Gaussian that matches it best: on its middle lobe, or on all of its lobes."""
        light = (self.basis[0] - _CORE_LEVEL * self.basis[0].max()).clip(0)
        offsets = np.reshape(np.meshgrid(self.axis, self.axis), (2, -1))
        (xx, xy), (_, yy) = np.cov(offsets, aweights=light.ravel(), bias=True)
        x, y = offsets @ light.ravel() / light.sum()
        whole = Ellipses.from_moments(x, y, np.array([[xx], [yy], [xy]]))
        (lobe, lobe_match), (whole, whole_match) = (
            self._matching_gaussian(start, True) for start in (self.star, whole)
        )
        best = whole if whole_match > lobe_match else lobe
        if np.hypot(best.x[0], best.y[0]) < _NEGLIGIBLE_SHIFT:
            return self
        basis = np.array([ndimage.shift(plane, -best.centres[0, ::-1] * self.oversampling) for plane in self.basis])
        basis *= np.hypot(self.axis, self.axis[:, None]) < self.radius
        return self.normalised(basis, self.oversampling, self.stars, self.frame_shape)

    @property
    def fwhm(self) -> float:
        """The full width at half maximum, in pixels, of the round Gaussian with the area of `star`."""
        return float(FWHM_PER_SIGMA * self.star.size[0])

    def radius_holding(self, share: float) -> float:
        """Return the radius, in pixels, of the circle that holds this share of a star's flux."""
        radii, enclosed = self._growth_curve
        return float(radii[min(int(np.searchsorted(enclosed, share)), len(radii) - 1)])

    def terms_at(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """Return the factor of each plane of `basis`, as (..., terms), at 0-based positions on the frame."""
        return polynomial_terms(x, y, self.frame_shape, self.degree)

    def constant_at(self, x: float, y: float) -> Self:
        """Return the PSF that is everywhere what this one is at a 0-based position, as suits a small cutout."""
        return type(self)(np.tensordot(self.terms_at(x, y), self.basis, 1)[None], self.oversampling, self.stars)

    def on_part(self, part: tuple[slice, slice], shape: tuple[int, ...]) -> Self:
        """Return the same PSF in the coordinates of a part, given as (rows, columns), of a frame of this shape."""
        rows, columns = (range(side)[span] for span, side in zip(part, shape, strict=True))
        own_shape = len(rows), len(columns)
        y, x = (grid.ravel() for grid in np.meshgrid(*(np.linspace(0, side - 1, 9) for side in own_shape)))
        # The part's polynomials span the frame's, so this fit is exact.
        own = polynomial_terms(x, y, own_shape, self.degree)
        mixing = np.linalg.lstsq(own, self.terms_at(x + columns.start, y + rows.start))[0]
        return type(self)(np.tensordot(mixing, self.basis, 1), self.oversampling, self.stars, own_shape)

    def image_at(self, x: float, y: float, radius: int | None = None) -> Floats:
        """Draw a star of unit flux on the pixels round it.

        Parameters
        ----------
        x, y : float
            The star's 0-based position on the frame.
        radius : int, optional
            The stamp's half-width in pixels. By default it holds all of the light.

        Returns
        -------
        array of shape (2 * radius + 1, 2 * radius + 1)
            Its middle pixel is the frame's pixel (round(x), round(y)).
        """
        radius = self.radius if radius is None else radius
        stamp = np.empty((1, 2 * radius + 1, 2 * radius + 1))
        across, down = (float(radius + place - round(place)) for place in (x, y))
        evaluate_stamp(self.basis, self.oversampling, self.terms_at(x, y), across, down, stamp)
        return stamp[0]

    def render(self, points: ArrayLike, flux: ArrayLike, shape: tuple[int, ...]) -> Floats:
        """Draw stars on an empty frame.

        Parameters
        ----------
        points : array of shape (stars, 2)
            Their 0-based (x, y) positions.
        flux : float or array
            Their total fluxes.
        shape : tuple of int
            The frame's (height, width).

        Returns
        -------
        array
            The frame, in single precision.
        """
        points = np.array(points, float, order="C").reshape(-1, 2)
        image = np.zeros(shape, np.float32)
        fluxes = np.full(len(points), flux, float)
        add_stars(image, self.basis, self.oversampling, self.terms_at(*points.T), points, fluxes, self.radius)
        return image

    @cached_property
    def _growth_curve(self) -> tuple[Floats, Floats]:
        """Radii in pixels, and the share of the flux within each, which never falls."""
        ring = np.ceil(np.hypot(self.axis, self.axis[:, None]) * self.oversampling).astype(int)
        enclosed = np.bincount(ring.ravel(), self.basis[0].ravel()).cumsum() / self.oversampling**2
        return np.arange(len(enclosed)) / self.oversampling, np.maximum.accumulate(enclosed)

    def _matching_gaussian(self, start: Ellipses, recentre: bool) -> tuple[Ellipses, float]:
        """Return the adaptive moments of the mean PSF that are reached from a start, and how well they match it."""
        middle, step = len(self.axis) // 2, self.oversampling
        source = np.append(middle + step * start.centres[0], step**2 * start.moments[:, 0])
        match = fit_gaussian(self.basis[0].astype(np.float32), source, 0.0, 0.0, float(middle), recentre)
        x, y = (source[:2] - middle) / step
        return Ellipses.from_moments(x, y, source[2:, None] / step**2), match
