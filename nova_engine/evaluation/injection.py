"""Artificial stars in a real frame, drawn with the frame's own PSF."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.matching import pair_up

_SPACING = 4.5
"""Between injected stars, which must not crowd one another, in radii that hold `_HELD_SHARE` of the flux."""
_HELD_SHARE = 0.85
_SHAKE = 0.2
"""How far each star is moved from its node of the grid, as a share of the pitch."""


@dataclass(frozen=True)
class Injection:
    """An exposure with stars added, and their 0-based (x, y) positions and total fluxes in the pixels' unit."""

    exposure: Exposure
    points: Floats
    flux: Floats

    def recovered(self, before: Floats, after: Floats, radius: float) -> Mask:
        """Say which stars have a detection within `radius` pixels that is new.

        `before` and `after` are the (x, y) of the detections without and with the stars.
        """
        stars = Ellipses.circles(self.points, radius)
        # An earlier detection that is nearer to the new one than the star is has merely stayed where it was.
        rows = pair_up(stars, after)
        earlier = pair_up(Ellipses.circles(before, radius), after)
        moved = np.linalg.norm(after - np.append(before, [[np.inf, np.inf]], axis=0)[earlier], axis=1)
        offset = np.linalg.norm(after - np.append(self.points, [[np.inf, np.inf]], axis=0)[rows], axis=1)
        return np.isin(range(len(stars)), rows[offset < moved])


def injection_places(exposure: Exposure, rng: Generator, pitch: float | None = None) -> Floats:
    """Choose places for stars on a shaken grid, wherever there is data.

    They fall on other sources too, since crowding is part of what is to be measured.

    Parameters
    ----------
    exposure : Exposure
        The frame.
    rng : Generator
        The source of the random numbers.
    pitch : float, optional
        The grid's spacing in pixels. By default it is just wide enough for the stars to leave each other alone.

    Returns
    -------
    array of shape (places, 2)
        The 0-based (x, y) positions, in random order, each far enough from the edge to hold a star.
    """
    shape, reach = exposure.pixels.shape, exposure.psf.radius_holding(_HELD_SHARE) + 0.5
    pitch = pitch or _SPACING * reach
    axes = (np.arange(rng.uniform(0, min(pitch, side)), side, pitch) for side in shape[::-1])
    nodes = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
    places = Ellipses.circles(rng.permutation(nodes + rng.uniform(-_SHAKE, _SHAKE, nodes.shape) * pitch))
    return places[places.on_frame(shape, -reach) & ~np.isnan(places.values_in(exposure.snr_image))].centres


def unit_snr_flux(exposure: Exposure) -> float:
    """Return the flux, in the pixels' unit, of a star whose matched-filter S/N is 1 on the frame's typical sky."""
    return exposure.sky.typical_noise * float(np.sqrt(exposure.psf.noise_area))


def inject(exposure: Exposure, points: Floats, flux: ArrayLike, rng: Generator) -> Injection:
    """Add stars to a copy of an exposure.

    Parameters
    ----------
    exposure : Exposure
        The frame. Where its gain is known the stars get photon noise, and they are clipped where it saturates.
    points : array of shape (stars, 2)
        The 0-based (x, y) positions.
    flux : float or array
        The total fluxes, in the pixels' unit. For a matched-filter S/N, multiply that by `unit_snr_flux`.
    rng : Generator
        The source of the photon noise.

    Returns
    -------
    Injection
        Its exposure has the same PSF, gain and saturation level.
    """
    fluxes, pixels = np.full(len(points), flux, float), exposure.frame.pixels
    light = exposure.psf.render(points, fluxes, pixels.shape)
    if exposure.gain:
        lit = light > 0
        light[lit] = rng.poisson(light[lit].astype(float) * exposure.gain) / exposure.gain
    light[np.isnan(exposure.snr_image)] = 0
    brightened = pixels + light
    if exposure.saturation is not None:
        np.minimum(brightened, np.maximum(pixels, exposure.saturation), out=brightened)
    return Injection(exposure.with_pixels(brightened), points, fluxes)
