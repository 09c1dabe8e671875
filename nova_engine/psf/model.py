"""A point-spread function as a table, which can be stretched to any ellipse."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy import ndimage, optimize

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.footprints import Footprints, footprints

# The table is in sigmas of the star's own ellipse, so that it suits any sampling.
REACH, STEP = 7.0, 0.175
_AXIS = np.linspace(-REACH, REACH, 2 * round(REACH / STEP) + 1)
_RADIUS = np.hypot(_AXIS, _AXIS[:, None])
POINT_LIKE = 1.2
"""The largest size, against a star's, that is fitted as a star."""


def unit_flux(table: Floats) -> Floats:
    inside = table * (_RADIUS <= REACH)
    return inside / (inside.sum() * STEP**2)


@cache
def moffat(beta: float) -> Floats:
    """As a table, with adaptive moments of 1."""

    def table(width: float) -> Floats:
        return unit_flux((1 + (_RADIUS / width) ** 2 / beta) ** -beta)

    # Under a matched weight, the mean square radius is one sigma squared.
    return table(
        optimize.brentq(lambda width: (table(width) * np.exp(-(_RADIUS**2) / 2) * (_RADIUS**2 - 1)).sum(), 0.5, 3)
    )


BETAS = (3.0, 2.2, 4.5, 8.0, 50.0)
"""Ordinary seeing first, and then from heavy wings to a Gaussian."""


@dataclass(frozen=True)
class Profiles:
    """The share of each source's flux in each of its pixels, and where those lie in the table's coordinates."""

    pixels: Footprints
    share: Floats
    x: Floats
    y: Floats

    def image(self, flux: Floats) -> Floats:
        pixels = self.pixels
        image = np.zeros(pixels.shape, np.float32)
        np.add.at(image.ravel(), pixels.pixel, self.share * pixels.each(flux.astype(np.float32)))
        return image


@dataclass(frozen=True)
class Psf:
    star: Ellipses
    """One row, whose axes and angle are a star's."""
    table: Floats
    stars: int = 0
    """How many it was measured on. With none, it is a Moffat profile."""

    def is_point_like(self, sources: Ellipses) -> Mask:
        return sources.size < POINT_LIKE * self.star.size

    def shaping(self, sources: Ellipses) -> Ellipses:
        """The sources, with a star's shape for those that are point-like."""
        like = self.is_point_like(sources)
        shapes = {
            name: np.where(like, getattr(self.star, name), getattr(sources, name)) for name in ("a", "b", "theta")
        }
        return replace(sources, **shapes)

    def isophotal_sigmas(self, level: Floats) -> Floats:
        """The rms radius of the light above a share of the peak, in adaptive sigmas. At least 0.8."""
        order = np.argsort(-self.table, axis=None)
        light = self.table.ravel()[order].clip(0)
        rms = np.sqrt(np.cumsum(light * _RADIUS.ravel()[order] ** 2) / (2 * light.cumsum()))
        return np.interp(-level, -light / light[0], rms).clip(0.8)

    def profiles(self, sources: Ellipses, shape: tuple[int, ...], sigmas: Floats | float = REACH) -> Profiles:
        pixels = footprints(sources.grown(sigmas), shape)
        terms = [np.cos(sources.theta) * sigmas, np.sin(sources.theta) * sigmas, 1 / (sources.a * sources.b)]
        cos, sin, per_area = map(pixels.each, np.array(terms, np.float32))
        x, y = pixels.u * cos - pixels.v * sin, pixels.u * sin + pixels.v * cos
        return Profiles(pixels, self._at(x, y) * per_area, x, y)

    def _at(self, x: Floats, y: Floats) -> Floats:
        """Bilinear. It is the fit's inner loop, and scipy's `map_coordinates` takes four times as long."""
        table, side = self.table.astype(np.float32).ravel(), len(self.table)
        x, y = (((place + REACH) / STEP).clip(0, side - 1.001) for place in (x, y))
        column, row = np.floor(x), np.floor(y)
        corner = (row * side + column).astype(np.intp)
        x = x - column
        y = y - row
        below, above = (table[first:][corner] + np.diff(table)[first:][corner] * x for first in (0, side))
        return below + (above - below) * y

    def render(self, points: Floats, flux: Floats, shape: tuple[int, ...]) -> Floats:
        """Stars at (x, y) points."""
        stars = Ellipses.of(points[:, 0], points[:, 1], self.star.a, self.star.b, self.star.theta)
        return self.profiles(stars, shape).image(flux)

    def corrected(self, x: Floats, y: Floats, residual: Floats, weight: Floats) -> Self:
        """Moved towards scattered residuals. Where they are few or noisy, it stays as it is."""
        edges = np.append(_AXIS - STEP / 2, REACH + STEP / 2)
        total, evidence = (np.histogram2d(y, x, [edges, edges], weights=w)[0] for w in (weight * residual, weight))
        # The wings are faint and smooth, so they are averaged over more cells.
        outer = np.clip(_RADIUS - 2.5, 0, 1)
        total, evidence = (
            (1 - outer) * ndimage.gaussian_filter(sums, 1) + outer * ndimage.gaussian_filter(sums, 2.5)
            for sums in (total, evidence)
        )
        cells_averaged = 4 * np.pi * (1 + 1.5 * outer) ** 2
        prior = 1 / (cells_averaged * (self.table.clip(0) + 0.1 * moffat(BETAS[0]) + 1e-9) ** 2)
        return replace(self, table=unit_flux(self.table + total / (evidence + prior)))
