"""Artificial stars in a real frame: how bright a source must be to be found there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import optimize

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.matching import pair_up
from nova_engine.psf.model import REACH, STEP, Psf

SNR_EDGES = np.geomspace(2, 200, 17)
SPACING_SIGMAS = 14
"""Between injected stars, which must not crowd one another."""

Finder = Callable[[Floats], Floats]
"""From pixels to the (x, y) of the sources in them."""


@dataclass(frozen=True)
class Injection:
    pixels: Floats
    points: Floats
    flux: Floats


def flux_edges(psf: Psf, noise: float) -> Floats:
    """Of the bins of brightness, which span the same matched-filter S/N in any frame."""
    area = float(psf.star.a[0] * psf.star.b[0] / (psf.table**2).sum()) / STEP**2
    return SNR_EDGES * noise * np.sqrt(area)


def inject(
    pixels: Floats, blank: Mask, psf: Psf, edges: Floats, gain: float | None, most: int, rng: Generator
) -> Injection:
    """On a shaken grid, wherever there is data: on other sources too, since crowding is part of the answer."""
    pitch = SPACING_SIGMAS * float(psf.star.a[0])
    axes = (np.arange(rng.uniform(0, min(pitch, side)), side, pitch) for side in pixels.shape[::-1])
    points = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
    places = Ellipses.circles(rng.permutation(points + rng.uniform(-0.2, 0.2, points.shape) * pitch))
    points = places[places.on_frame(pixels.shape, -REACH / 2 * psf.star.a[0]) & ~places.values_in(blank)].centres[:most]
    flux = np.exp(rng.uniform(np.log(edges[0]), np.log(edges[-1]), len(points)))
    light = psf.render(points, flux, pixels.shape)
    if gain:
        lit = light > 0
        light[lit] += rng.standard_normal(lit.sum()) * np.sqrt(light[lit] / gain)
    return Injection(np.where(blank, pixels, pixels + light.astype(pixels.dtype)), points, flux)


def recovered(injection: Injection, before: Floats, after: Floats, radius: float) -> Mask:
    """A star is recovered by a detection near it that was not there before."""
    stars = Ellipses.circles(injection.points, radius)
    # An earlier detection that is nearer to the star than the new one is has merely stayed where it was.
    rows = pair_up(stars, after)
    earlier = pair_up(Ellipses.circles(before, radius), after)
    moved = np.linalg.norm(after - np.append(before, [[np.inf, np.inf]], axis=0)[earlier], axis=1)
    offset = np.linalg.norm(after - np.append(injection.points, [[np.inf, np.inf]], axis=0)[rows], axis=1)
    return np.isin(range(len(stars)), rows[offset < moved])


def limit(flux: Floats, share: Floats, counts: Floats, wanted: float) -> float:
    """The flux at which the recovered share reaches `wanted`, after smoothing it to rise. NaN if it never does."""
    used = counts > 0
    rising = optimize.isotonic_regression(share[used], weights=counts[used]).x
    if not len(rising) or not rising[0] < wanted <= rising[-1]:
        return np.nan
    above = int(np.searchsorted(rising, wanted))
    return float(np.exp(np.interp(wanted, rising[above - 1 : above + 1], np.log(flux[used])[above - 1 : above + 1])))
