"""The zero point that an image's header gives, directly or through the unit of its pixels."""

import math
import re

from astropy.io import fits
from astropy.wcs.utils import proj_plane_pixel_area

from nova_engine.io.frame import Frame
from nova_engine.io.hdus import card

_AB_JANSKY = 8.90
"""The AB magnitude of 1 Jy."""
_AB_FLAM = -2.408
"""The AB magnitude of 1 erg/s/cm2/Å at a pivot wavelength of 1 Å."""
_PREFIXES = {
    "": 1.0,
    "M": 1e6,
    "mega": 1e6,
    "m": 1e-3,
    "milli": 1e-3,
    "u": 1e-6,
    "micro": 1e-6,
    "n": 1e-9,
    "nano": 1e-9,
}
_FLUX_DENSITY = re.compile(
    r"(?P<prefix>mega|milli|micro|nano|[mun]|)-?(?P<unit>jy|janskys?|mgy|maggy|maggies)"
    r"(?:[ ./]+(?P<area>pix|pixel|px|beam|sr|arcsec)(?:\^|\*\*)?\(?-?[12]?\)?)?",
    re.IGNORECASE,
)
_PER_SECOND = re.compile(r"(/\s*(s|sec|second)|[ .]s(\^|\*\*)?-1)$", re.IGNORECASE)
_STERADIANS_PER_SQUARE_DEGREE = math.radians(1) ** 2


def number(header: fits.Header, *names: str) -> float | None:
    """Return the first of these cards that holds a positive number, which may be written as text."""
    for value in (card(header, name) for name in names):
        try:
            if not isinstance(value, bool) and 0 < float(value) < math.inf:
                return float(value)
        except TypeError, ValueError:
            continue
    return None


def exposure_time(header: fits.Header) -> float | None:
    """Return the exposure in seconds. EXPOSURE is not read, since some archives write it in minutes or days."""
    return number(header, "EXPTIME", "XPOSURE", "EXP_TIME", "ITIME")


def zero_point(frame: Frame) -> float | None:
    """Return the magnitude of a flux of 1, or None if the header does not settle it.

    A zero-point card comes first, and keeps its own system. One that follows from the pixels' unit is an AB magnitude.
    """
    header = frame.header
    unit = str(card(header, "BUNIT") or "").strip()
    if given := number(header, "MAGZERO", "MAGZP", "PHOTZP", "ABMAGZP", "ZPAB"):
        return given
    if flux_of_magnitude_zero := number(header, "FLUXMAG0"):
        return 2.5 * math.log10(flux_of_magnitude_zero)
    if density := _FLUX_DENSITY.fullmatch(unit):
        return _of_flux_density(frame, density)
    seconds = 1.0 if _PER_SECOND.search(unit) else exposure_time(header)
    flam, pivot = number(header, "PHOTFLAM"), number(header, "PHOTPLAM")
    # PHOTFLAM is for a count in each second. With no unit, the pixels could be counts or rates.
    if flam and pivot and (seconds if unit else seconds in (None, 1)):
        return _AB_FLAM - 2.5 * math.log10(flam * pivot**2 / (seconds or 1))
    # Observatories differ on whether these are for one second or for the whole exposure.
    return number(header, "MAGZPT", "ZEROPT", "ZEROPNT") if seconds == 1 else None


def _of_flux_density(frame: Frame, unit: re.Match[str]) -> float | None:
    prefix, area = unit["prefix"], (unit["area"] or "").lower()
    if prefix == "M" and unit["unit"] == "JY" and area != "sr":
        return None  # In capitals, MJY could be mega or milli. Only surface brightnesses are known to be mega.
    scale = _PREFIXES[prefix if prefix == "M" else prefix.lower()]
    if area in ("beam", "sr", "arcsec"):
        pixel, areas = _pixel_area(frame), {"sr": 1.0, "arcsec": _STERADIANS_PER_SQUARE_DEGREE / 3600**2}
        if (major := number(frame.header, "BMAJ")) and (minor := number(frame.header, "BMIN")):
            areas["beam"] = math.pi / (4 * math.log(2)) * major * minor * _STERADIANS_PER_SQUARE_DEGREE
        if pixel is None or area not in areas:
            return None
        scale *= pixel / areas[area]
    return (_AB_JANSKY if unit["unit"][0] in "jJ" else 0.0) - 2.5 * math.log10(scale)


def _pixel_area(frame: Frame) -> float | None:
    """Return a pixel's area in steradians."""
    if (given := number(frame.header, "PIXAR_SR")) or frame.wcs is None:
        return given
    area = proj_plane_pixel_area(frame.wcs)  # Celestial axes are in degrees.
    return float(area * _STERADIANS_PER_SQUARE_DEGREE) or None
