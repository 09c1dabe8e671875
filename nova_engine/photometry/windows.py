"""The pixels that each source is fitted on: those in which its light is not lost in the noise."""

from functools import lru_cache

import numpy as np

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats, Integers, Mask
from nova_engine.photometry.mixtures import CONCENTRATIONS, SERSIC_VARIANCES, concentration_of, sersic_shares
from nova_engine.photometry.profiles import Profiles
from nova_engine.psf.table import Psf

_STAR_LIMIT = 0.15
"""A star's window ends where it has faded to this many sigmas of a pixel's noise."""
ROUGH_DEPTH, FULL_DEPTH = 2.0, 0.25
"""A galaxy's ends where each of its Gaussians has faded to this many sigmas of the mean noise in that Gaussian's area.
What lies beyond raises the sky, and so lowers the flux: by a fifth of its error at the rough depth."""
_FEWEST_SIGMAS = 2.8
"""Every window reaches this many of the source's sigmas."""
_GALAXY_REACH = (8.0, 16.0)
"""The limit on a faint and on a bright galaxy's window, in its sigmas."""
_HALO_REACH, _HALO_PEAK = 45.0, 600.0
"""The same limit for the very brightest, and the central S/N at which a galaxy is large however small its core."""
_LARGE_SIGMAS, _LARGE_PIXELS, _LARGE_PEAK = 5.0, 8.0, 5.0
"""A large galaxy has a sigma above these, in the PSF's sigmas and in pixels, and a central pixel above this S/N."""
_QUICK_REACH = 7.0
"""The limit in a quick fit, whose sky takes in the outskirts."""
_LONGEST_REACH = 1000.0
"""In pixels. It bounds the memory of one galaxy's fit to about 300 MB."""


def large_galaxies(exposure: Exposure, profiles: Profiles) -> Mask:
    """Return the galaxies whose discs a sky of fine cells would take in. They are fitted above a flat sky."""
    size = profiles.as_seen(exposure.psf).size
    peak = profiles.values_in(exposure.snr_image)
    may_be_bright = (peak > _LARGE_PEAK) | np.isnan(peak)
    is_wide = may_be_bright & (size > np.maximum(_LARGE_SIGMAS * exposure.psf.star.size, _LARGE_PIXELS))
    return profiles.is_galaxy & (is_wide | (peak > _HALO_PEAK))


def reach_of(exposure: Exposure, profiles: Profiles, quick: bool) -> Floats:
    """Return the furthest, in pixels, that each source's window may extend, whatever the fit makes of it."""
    seen = profiles.as_seen(exposure.psf)
    peak = np.nan_to_num(profiles.values_in(exposure.snr_image), nan=100).clip(1)
    # A disc fades exponentially, but an elliptical's light falls only as the square of the distance from its core.
    sigmas = np.maximum(np.clip(2.5 * np.log(peak * seen.size), *_GALAXY_REACH), np.sqrt(peak).clip(max=_HALO_REACH))
    sigmas = np.where(profiles.is_galaxy, sigmas, _GALAXY_REACH[1])
    sigmas = np.where(profiles.is_galaxy & quick, np.minimum(sigmas, _QUICK_REACH), sigmas)
    return np.minimum(sigmas * seen.a, _LONGEST_REACH)


def windows_of(
    profiles: Profiles, flux: Floats, psf: Psf, reach: Floats, opened: Integers, depth: float, shape: tuple[int, ...]
) -> Integers:
    """Return rows of (left, right, bottom, top) on an image of this shape. `flux` is in sigmas of a pixel's noise.

    The rows `opened` get all of their `reach`, and `depth` is where the other galaxies' windows end.
    """
    radii, brightness = _radial_profile(psf)
    as_star = np.interp(-_STAR_LIMIT / np.maximum(flux, 1e-9), -brightness, radii)
    half = np.maximum(as_star, _FEWEST_SIGMAS * np.sqrt(profiles.as_seen(psf).moments[:2]))

    galaxies, blur = profiles[profiles.is_galaxy], psf.star.size**2
    shares = sersic_shares()[np.searchsorted(CONCENTRATIONS[1:], concentration_of(galaxies.index))]
    areas = 2 * np.pi * (np.outer(galaxies.size**2, SERSIC_VARIANCES) + blur)
    sigmas2 = 2 * np.log(np.maximum(flux[profiles.is_galaxy, None] * shares / np.sqrt(areas) / depth, 1))
    as_galaxy = np.sqrt((sigmas2 * (galaxies.moments[:2, :, None] * SERSIC_VARIANCES + blur)).max(2))
    half[:, profiles.is_galaxy] = np.minimum(
        np.maximum(half[:, profiles.is_galaxy], as_galaxy), reach[profiles.is_galaxy]
    )
    half[:, opened] = reach[opened]

    centres, sides = profiles.centres.T, np.array(shape[::-1])[:, None]
    low, high = np.rint(centres - half).clip(0, sides), np.rint(centres + half + 1).clip(0, sides)
    return np.column_stack([low[0], high[0], low[1], high[1]]).astype(int)


@lru_cache(4)
def _radial_profile(psf: Psf) -> tuple[Floats, Floats]:
    """Return whole radii in pixels, and the brightest that the PSF's mean is in any ring from each outwards."""
    mean = psf.ring_means()[: psf.radius + 1]
    return np.arange(len(mean), dtype=float), np.maximum.accumulate(mean[::-1])[::-1]
