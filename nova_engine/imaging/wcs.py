"""An image's celestial WCS, where it has one that can be trusted."""

import re

from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import wcs_to_celestial_frame

from nova_engine.errors import NovaError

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
