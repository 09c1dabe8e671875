"""An image's celestial WCS, where it has one that can be trusted."""

import re
import warnings

import numpy as np
from astropy.coordinates import FK5, ICRS, SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import wcs_to_celestial_frame
from numpy.typing import ArrayLike

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats

_PLACING_CARD = re.compile(r"(CRVAL|CRPIX|CDELT|CROTA)[12]|(CD|PC)[12]_[12]")


def celestial_wcs(hdus: fits.HDUList, index: int) -> WCS | None:
    """None if the header has no sky axes. If it has some that cannot be used, the error says why."""
    header = hdus[index].header
    try:
        # Distortions need exactly two axes, and lookup tables need the other HDUs.
        wcs = WCS(header, hdus, naxis=2)
        if not wcs.has_celestial:
            return None
        # astropy would read ecliptic longitude as right ascension.
        if wcs.wcs.lngtyp not in ("RA", "GLON"):
            raise NovaError(f"its axes are {wcs.wcs.lngtyp} and {wcs.wcs.lattyp}, and not equatorial or Galactic.")
        wcs_to_celestial_frame(wcs)
    except (ValueError, KeyError, MemoryError) as error:  # wcslib reports some bad distortion cards as MemoryError.
        raise NovaError(str(error).strip().splitlines()[-1]) from error
    _check_cards(header)
    return wcs


def equatorial(wcs: WCS, x: ArrayLike, y: ArrayLike) -> SkyCoord:
    """In the image's own system where that is ICRS or FK5 J2000, and otherwise in ICRS."""
    places = wcs.pixel_to_world(x, y)
    return places if places.frame.is_equivalent_frame(FK5()) else places.transform_to(ICRS())


def sky_jacobian(wcs: WCS, x: Floats, y: Floats) -> tuple[SkyCoord, Floats]:
    """The places, and at each the degrees north and east for a pixel along x and y: (north and east, xy, places)."""
    step = 0.01
    places = equatorial(wcs, x + np.array([[0], [step], [0]]), y + np.array([[0], [0], [step]]))
    ra, dec = places.ra.rad, places.dec.rad
    # Offsets in the tangent plane, which hold across RA 0 and at a pole.
    east = np.cos(dec[1:]) * np.sin(ra[1:] - ra[0])
    north = np.sin(dec[1:] - dec[0]) + 2 * np.cos(dec[1:]) * np.sin(dec[0]) * np.sin((ra[1:] - ra[0]) / 2) ** 2
    return places[0], np.degrees([north, east]) / step


def sky_to_pixels(wcs: WCS, places: SkyCoord, shape: tuple[int, ...]) -> Floats:
    """Rows of 0-based (x, y). NaN for a place so far from the frame that a distortion would fold it back."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # That the inverse of a distortion diverges far from the frame.
        x, y = np.atleast_1d(*wcs.world_to_pixel(places))
        near = (abs(x) < 10 * max(shape)) & (abs(y) < 10 * max(shape))
        x, y = np.where(near, [x, y], 0)
        back, beside = wcs.pixel_to_world(x, y), wcs.pixel_to_world(x + 0.5, y)
        return np.where(
            near & (back.separation(places.transform_to(back.frame, False)) < back.separation(beside)), [x, y], np.nan
        ).T


def _check_cards(header: fits.Header) -> None:
    """wcslib puts defaults in place of absent or malformed cards: a field at (0, 0), with one degree to a pixel."""
    if "AMDX1" in header:  # A DSS plate solution needs none of them.
        return
    for card in filter(_PLACING_CARD.fullmatch, header):
        if not isinstance(header[card], int | float):
            raise NovaError(f"{card} is not a number.")
    for choices in (["CRVAL1"], ["CRVAL2"], ["CDELT1", "CD1_1", "CD1_2", "PC1_1", "PC1_2"]):
        if not any(card in header for card in choices):
            raise NovaError(f"{choices[0]} is missing.")
