"""Sersic galaxies, some with a bulge, arms and clumps, and the ellipse that each is seen as."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy import ndimage, optimize, special

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.moments import mixture_moments
from nova_engine.simulation.draws import OVERSAMPLING, chance, rotated_grid, turbulence
from nova_engine.simulation.psf import Psf

SERSIC_INDICES = (0.6, 1.0, 1.5, 2.5, 4.0)
_SHARES = (0.15, 0.4, 0.17, 0.14, 0.14)
_GAUSSIAN_WIDTHS = np.geomspace(0.04, 5, 9)
_BULGE_SIZE = 0.15


@dataclass(frozen=True)
class Galaxies:
    """`half_light` ellipses in pixels, and the share of each galaxy's flux that lies in its bulge."""

    half_light: Ellipses
    index: Floats
    bulge: Floats

    def seen_through(self, psf: Psf) -> tuple[Ellipses, Floats]:
        """Return the ellipses after convolution, and the S/N of unit flux in unit white noise."""
        profiles = np.array([_as_gaussians(index) for index in self.index]).reshape(-1, len(_GAUSSIAN_WIDTHS))
        fluxes = np.column_stack([profiles * (1 - self.bulge[:, None]), self.bulge])
        own = self.half_light.moments[..., None] * np.append(_GAUSSIAN_WIDTHS, _BULGE_SIZE) ** 2
        shape = (len(self.index), fluxes.shape[1] * len(psf.fluxes))
        moments, snr = mixture_moments(
            (fluxes[..., None] * psf.fluxes).reshape(shape),
            (own[..., None] + psf.moments[:, None, None]).reshape(3, *shape),
        )
        return Ellipses.from_moments(self.half_light.x, self.half_light.y, moments), snr

    def render(self, rng: Generator, fluxes: Floats, canvas: Floats) -> None:
        """Add the galaxies to an oversampled canvas."""
        for columns, index, bulge, flux in zip(self.half_light.columns.T, self.index, self.bulge, fluxes, strict=True):
            x, y, a, b, theta = columns.tolist()
            x, y = ((value + 0.5) * OVERSAMPLING - 0.5 for value in (x, y))
            # Out to where the profile is lost in the noise. The floor on the axes keeps the grid from aliasing them.
            slope = _sersic_slope(index)
            depth = max(np.log(flux / (a * b) / 0.2), 1.5) / slope + 1
            a, b = (float(np.hypot(axis * OVERSAMPLING, 0.5)) for axis in (a, b))
            reach = int(min(a * min(depth**index, 10) + 2, len(canvas) / 2))
            columns_, rows = (np.arange(round(at) - reach, round(at) + reach + 1) for at in (x, y))
            u, v = rotated_grid((columns_ - x).astype(np.float32), (rows - y).astype(np.float32), theta)
            u, v = u / a, v / b
            radius = np.sqrt(u**2 + v**2 + 0.1 / (a * b))
            light = np.exp(-slope * radius ** float(1 / index))
            light = np.maximum(light - np.exp(-slope * (reach / a) ** (1 / index)).item(), 0)
            if index <= 1.5 and chance(rng, np.interp(a / OVERSAMPLING, [2.5, 8], [0, 0.85])):
                light = _with_structure(rng, light, u, v, radius)
            light *= (1 - bulge) / light.sum()
            if bulge:
                core = np.exp(-(radius**2) / (2 * (_BULGE_SIZE**2 + 0.25 / (a * b))))
                light += core * (bulge / core.sum())
            on_rows, on_columns = ((at >= 0) & (at < len(canvas)) for at in (rows, columns_))
            top, left = rows[on_rows], columns_[on_columns]
            canvas[top[0] : top[-1] + 1, left[0] : left[-1] + 1] += float(flux) * light[on_rows][:, on_columns]


def random_galaxies(rng: Generator, x: Floats, y: Floats, radii: Floats) -> Galaxies:
    count = len(x)
    index = rng.choice(SERSIC_INDICES, count, p=_SHARES)
    ratio = rng.uniform(np.where(index < 2, 0.15, 0.45), 1)
    bulge = rng.uniform(0, 0.25, count) * ((index < 2) & (rng.random(count) < np.where(radii > 8, 0.7, 0.3)))
    return Galaxies(Ellipses.of(x, y, radii, radii * ratio, rng.uniform(0, np.pi, count)), index, bulge)


def _sersic_slope(index: float) -> float:
    return float(special.gammaincinv(2 * index, 0.5))


@cache
def _as_gaussians(index: float) -> Floats:
    radii = np.geomspace(0.03, 8, 60)
    growth = special.gammainc(2 * index, _sersic_slope(index) * radii ** (1 / index))
    return optimize.nnls(1 - np.exp(-((radii[:, None] / _GAUSSIAN_WIDTHS) ** 2) / 2), growth)[0]


def _with_structure(rng: Generator, disc: Floats, u: Floats, v: Floats, radius: Floats) -> Floats:
    """Add spiral arms, and star-forming clumps that follow the light. Neither counts as a source of its own."""
    winding = rng.uniform(2, 7) * int(rng.choice([-1, 1])) * np.log(radius + 0.2) + rng.uniform(0, 2 * np.pi)
    arms = np.cos(int(rng.choice([1, 2, 2, 2, 3, 4])) * np.arctan2(v, u) + winding)
    strength = rng.uniform(0.1, 1.3) * np.minimum(2 * radius, 1)
    if min(disc.shape) > 60 and chance(rng, 0.6):  # Dust lanes and star clouds.
        arms = arms + rng.uniform(0, 0.6) * turbulence(rng, len(disc), rng.uniform(2.2, 3.2), OVERSAMPLING)
    lopsided = np.tanh(rng.normal(0, 0.3) * u + rng.normal(0, 0.3) * v)
    light: Floats = disc * np.exp(strength * arms + lopsided)
    if chance(rng, 0.6):
        count = rng.integers(3, 20 + len(disc) // 2)
        likely = np.cumsum(light * np.minimum(radius, 1), dtype=float)
        clumps = np.zeros_like(light)
        places = np.searchsorted(likely, rng.uniform(0, likely[-1], count))
        np.add.at(clumps.reshape(-1), places, rng.exponential(rng.uniform(0.02, 0.15) / count, count) * light.sum())
        light += ndimage.gaussian_filter(clumps, rng.uniform(0.3, 1.2) * OVERSAMPLING, truncate=3)
    return light
