"""Converting between pixels and the sky with an image's WCS."""

import warnings

import numpy as np
from astropy.coordinates import FK5, ICRS, SkyCoord
from astropy.wcs import WCS
from numpy.typing import ArrayLike

from nova_engine.geometry.ellipses import Floats


def equatorial(wcs: WCS, x: ArrayLike, y: ArrayLike) -> SkyCoord:
    """Convert 0-based pixels to the sky, in the image's own system if that is FK5 J2000, and otherwise in ICRS."""
    places = wcs.pixel_to_world(x, y)
    return places if places.frame.is_equivalent_frame(FK5()) else places.transform_to(ICRS())


def sky_jacobian(wcs: WCS, x: Floats, y: Floats) -> tuple[SkyCoord, Floats]:
    """Find the places on the sky of 0-based pixels, and how the sky runs at each.

    Returns
    -------
    places : astropy.coordinates.SkyCoord
        The equatorial positions.
    jacobian : numpy.ndarray
        The degrees north and east for one pixel along x and y, indexed [north or east, x or y, place].
    """
    step = 0.01  # In pixels: too short for a distortion to bend, and long enough for double precision.
    places = equatorial(wcs, x + np.array([[0], [step], [0]]), y + np.array([[0], [0], [step]]))
    ra, dec = places.ra.rad, places.dec.rad
    # Offsets in the tangent plane, which hold across RA 0 and at a pole.
    east = np.cos(dec[1:]) * np.sin(ra[1:] - ra[0])
    north = np.sin(dec[1:] - dec[0]) + 2 * np.cos(dec[1:]) * np.sin(dec[0]) * np.sin((ra[1:] - ra[0]) / 2) ** 2
    return places[0], np.degrees([north, east]) / step


def sky_to_pixels(wcs: WCS, places: SkyCoord, shape: tuple[int, ...]) -> Floats:
    """Convert places to rows of 0-based (x, y), with NaN for those so far off that a distortion folds them back."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # That the inverse of a distortion diverges far from the frame.
        x, y = np.atleast_1d(*wcs.world_to_pixel(places))
        near = (abs(x) < 10 * max(shape)) & (abs(y) < 10 * max(shape))
        x, y = np.where(near, [x, y], 0)
        back, beside = wcs.pixel_to_world(x, y), wcs.pixel_to_world(x + 0.5, y)
        return np.where(
            near & (back.separation(places.transform_to(back.frame, False)) < back.separation(beside)), [x, y], np.nan
        ).T
