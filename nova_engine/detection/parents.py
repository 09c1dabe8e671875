"""The diffuse light round a giant, and what the finer detections on it are: its stars, its knots, or strangers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Mask

# A bulge sets a spiral's moments, and its disc can be this many times as wide.
_RINGS, _SPOKES = np.geomspace(0.5, 30, 36), 48
RESOLVED_SHARE = 0.3
"""With more of its light than this in separate sources, a giant is a cluster or a blend, and they are what is real."""
FEWEST_KNOTS, ROUGHNESS, STAR_CONTRAST = 10, 1.8, 6.0


@dataclass(frozen=True)
class Host:
    giant: Ellipses
    image: Exposure
    sky: float
    noise: float
    radii: Floats
    """In the giant's sigmas, out to where its light ends."""
    samples: Floats
    """Above the sky, on a ring at each radius. NaN off the frame."""

    @classmethod
    def of(cls, giant: Ellipses, image: Exposure) -> Self:
        rings = Ellipses.of(giant.x, giant.y, giant.a * _RINGS, giant.b * _RINGS, giant.theta)
        samples = _round(rings, image.pixels, _SPOKES)
        seen = np.isfinite(samples).sum(1) >= _SPOKES // 8
        radii, samples = _RINGS[seen], samples[seen]
        profile = np.nanmedian(samples, axis=1) if seen.any() else np.zeros(1)
        sky, noise = float(profile.min()), image.sky.typical_noise
        inside = np.cumprod(profile - sky > 0.5 * noise)[: len(radii)].astype(bool)
        return cls(giant, image, sky, noise, radii[inside], samples[inside] - sky)

    @property
    def reach(self) -> float:
        return float(self.giant.a[0] * self.radii.max(initial=1))

    def sigmas(self, sources: Ellipses) -> Floats:
        return np.hypot(*self.giant.along_axes(np.zeros(len(sources), int), sources.x, sources.y))

    def is_made_of(self, sources: Ellipses) -> bool:
        """Whether these hold much of its light, at its centre or over all of it."""
        if not len(self.radii):
            return False
        flux = 2 * np.pi * sources.size**2 * self._heights(sources)[1]
        # A few bright stars in front of a galaxy do not make it a cluster, so the brightest count as the tenth does.
        compact = sources.size < 0.3 * self.giant.size
        flux[compact] = flux[compact].clip(0, np.sort(np.append(flux[compact], [0] * FEWEST_KNOTS))[-FEWEST_KNOTS])
        areas = np.pi * self.giant.size**2 * np.diff(self.radii**2, prepend=0) * np.isfinite(self.samples).mean(1)
        light = np.cumsum(np.nanmean(self.samples, axis=1) * areas)
        centre = min(int(np.searchsorted(self.radii, 2)), len(light) - 1)
        shares = [flux[self.sigmas(sources) < self.radii[ring]].sum() / light[ring] for ring in (centre, -1)]
        # The field's stars add up over a faint galaxy's whole area, but do not crowd to its centre.
        return bool(shares[0] > RESOLVED_SHARE or (shares[1] > RESOLVED_SHARE and shares[0] > RESOLVED_SHARE / 3))

    def knots(self, sources: Ellipses) -> Mask:
        """On a smooth galaxy, none. On a clumpy one, all but those that far outshine it, as stars in front of it do."""
        level, height, roughness = self._heights(sources)
        inside = (self.sigmas(sources) < self.radii.max(initial=0)) & (level > self.noise)
        if inside.sum() < FEWEST_KNOTS:
            return np.zeros(len(sources), bool)
        is_clumpy = np.median(roughness[inside]) > max(ROUGHNESS * self.noise, 0.04 * np.median(level[inside]))
        return inside & (height < STAR_CONTRAST * level) & is_clumpy

    def _heights(self, sources: Ellipses) -> tuple[Floats, Floats, Floats]:
        """Round each source: the level above the sky, the source's peak above that, and the scatter about a plane."""
        ring = np.nan_to_num(_round(sources.grown(4), self.image.pixels, 12) - self.sky)
        level = np.median(ring, axis=1)
        opposites = (ring[:, :6] + ring[:, 6:]) / np.sqrt(2)
        height = np.nan_to_num(sources.values_in(self.image.pixels) - self.sky - level, posinf=0, neginf=0).clip(0)
        return level, height, np.diff(np.sort(opposites)[:, [1, 4]])[:, 0] / 1.28


def _round(ellipses: Ellipses, pixels: Floats, count: int) -> Floats:
    """The pixels at points round each outline. NaN where there is none."""
    points = Ellipses.circles(ellipses.outlines(count)[:, :-1].reshape(-1, 2))
    values = points.values_in(pixels).astype(float)
    return np.where(points.on_frame(pixels.shape) & np.isfinite(values), values, np.nan).reshape(-1, count)
