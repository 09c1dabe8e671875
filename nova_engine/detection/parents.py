"""The diffuse light of an extended source, which tells whether it is a cluster, and which sources are its clumps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.photometry.profiles import RADIUS_PER_SIGMA

# A bulge sets a spiral's moments, and its disc can be thirty times as wide.
_RINGS, _SPOKES = np.geomspace(0.5, 30, 36), 48
RESOLVED_SHARE = 0.3
"""With more of its light than this in separate sources, an extended source is a cluster or a blend."""
FEWEST_CLUMPS = 10
"""Fewer sources on a galaxy may well be stars in front of it."""
ROUGH_SIGMAS, ROUGH_SHARE = 1.8, 0.04
"""A disc is clumpy if it scatters by more than both this many sigmas of the sky and this share of its own light."""
STAR_CONTRAST = 6.0
"""A source that is this many times as bright as the disc under it is taken for a star in front."""
_BULGE_RATIO = 1.3
"""An ellipse is a bulge's if the half-light radius is this many times that of a disc with the same moments."""


@dataclass(frozen=True)
class DiffuseLight:
    """The pixels on rings round one extended source."""

    source: Ellipses
    pixels: Floats
    sky: float
    noise: float
    radii: Floats
    """In the source's sigmas, out to where its light ends."""
    samples: Floats
    """The light above the sky on each ring. It is NaN off the frame."""

    @classmethod
    def round(cls, source: Ellipses, exposure: Exposure) -> Self:
        rings = Ellipses.of(source.x, source.y, source.a * _RINGS, source.b * _RINGS, source.theta)
        samples = _on_outlines(rings, exposure.pixels, _SPOKES)
        seen = np.isfinite(samples).sum(1) >= _SPOKES // 8
        radii, samples = _RINGS[seen], samples[seen]
        profile = np.nanmedian(samples, axis=1) if seen.any() else np.zeros(1)
        sky, noise = float(profile.min()), exposure.sky.typical_noise
        inside = np.cumprod(profile - sky > 0.5 * noise)[: len(radii)].astype(bool)
        return cls(source, exposure.pixels, sky, noise, radii[inside], samples[inside] - sky)

    @property
    def reach(self) -> float:
        """The distance in pixels at which the light ends."""
        return float(self.source.a[0] * self.radii.max(initial=1))

    def sigmas(self, others: Ellipses) -> Floats:
        """Return how far other sources lie from the centre, in the extended source's sigmas."""
        return np.hypot(*self.source.along_axes(np.zeros(len(others), int), others.x, others.y))

    def is_made_of(self, others: Ellipses) -> bool:
        """Return whether these sources hold much of the light, at its centre or over all of it."""
        if not len(self.radii):
            return False
        flux = 2 * np.pi * others.size**2 * self._surroundings(others)[1]
        # A few bright stars in front of a galaxy do not make it a cluster, so the brightest count as the tenth does.
        compact = others.size < 0.3 * self.source.size
        flux[compact] = flux[compact].clip(0, np.sort(np.append(flux[compact], [0] * FEWEST_CLUMPS))[-FEWEST_CLUMPS])
        areas = np.pi * self.source.size**2 * np.diff(self.radii**2, prepend=0) * np.isfinite(self.samples).mean(1)
        light = np.cumsum(np.nanmean(self.samples, axis=1) * areas)
        centre = min(int(np.searchsorted(self.radii, 2)), len(light) - 1)
        inner, whole = (flux[self.sigmas(others) < self.radii[ring]].sum() / light[ring] for ring in (centre, -1))
        # The field's stars add up over a faint galaxy's whole area, but do not crowd to its centre.
        return bool(inner > RESOLVED_SHARE or (whole > RESOLVED_SHARE and inner > RESOLVED_SHARE / 3))

    def is_clumpy(self, others: Ellipses) -> bool:
        """Return whether many of these sources lie on the light, and the light between them is rough."""
        level, _, roughness = self._surroundings(others)
        if (inside := self._is_inside(others, level)).sum() < FEWEST_CLUMPS:
            return False
        least = max(ROUGH_SIGMAS * self.noise, ROUGH_SHARE * float(np.median(level[inside])))
        return bool(np.median(roughness[inside]) > least)

    def holds_as_clump(self, others: Ellipses) -> Mask:
        """Return which sources lie on the light, and do not outshine it as a star in front of it would."""
        level, height, _ = self._surroundings(others)
        return self._is_inside(others, level) & (height < STAR_CONTRAST * level)

    def disc(self) -> Ellipses:
        """Return the ellipse of the whole disc, where the source's own ellipse is only that of a bulge."""
        light = np.cumsum(np.nanmedian(self.samples, axis=1) * np.diff(self.radii**2, prepend=0))
        half_light = np.interp(light[-1] / 2, light, self.radii)
        if half_light < _BULGE_RATIO * RADIUS_PER_SIGMA:
            return self.source
        rings = Ellipses.of(0, 0, self.source.a * self.radii, self.source.b * self.radii, self.source.theta)
        x, y = rings.outlines(_SPOKES)[:, :-1].T
        # The light is cut off at its level on the half-light ring, so that neither the bulge nor a star sets the shape.
        level = np.interp(half_light, self.radii, np.nanmedian(self.samples, axis=1))
        weight = np.nan_to_num(self.samples).clip(0, level).T * self.radii**2 * (self.radii < 2 * half_light)
        moments = np.sum(weight * [x * x, y * y, x * y], axis=(1, 2))[:, None] / weight.sum()
        shape = Ellipses.from_moments(self.source.x, self.source.y, moments)
        return shape.grown(self.source.size * half_light / RADIUS_PER_SIGMA / shape.size)

    def _is_inside(self, others: Ellipses, level: Floats) -> Mask:
        return (self.sigmas(others) < self.radii.max(initial=0)) & (level > self.noise)

    def _surroundings(self, others: Ellipses) -> tuple[Floats, Floats, Floats]:
        """Return the level round each source, its peak above that level, and the scatter of the level about a plane."""
        ring = np.nan_to_num(_on_outlines(others.grown(4), self.pixels, 12) - self.sky)
        level = np.median(ring, axis=1)
        opposites = (ring[:, :6] + ring[:, 6:]) / np.sqrt(2)
        height = np.nan_to_num(others.values_in(self.pixels) - self.sky - level, posinf=0, neginf=0).clip(0)
        # Of six Gaussian values, the second and the fifth lie 1.28 sigma apart.
        return level, height, np.diff(np.sort(opposites)[:, [1, 4]])[:, 0] / 1.28


def _on_outlines(ellipses: Ellipses, pixels: Floats, count: int) -> Floats:
    """Return the pixels at points round each outline, with NaN where there is none."""
    points = Ellipses.circles(ellipses.outlines(count)[:, :-1].reshape(-1, 2))
    values = points.values_in(pixels).astype(float)
    return np.where(points.on_frame(pixels.shape) & np.isfinite(values), values, np.nan).reshape(-1, count)
