"""Every column's unit and meaning. A name is SExtractor's where the meaning is the same."""

import re

from astropy import units
from astropy.table import Column

FLUX = "flux"
"""Stands for the image's own unit."""
_SPELLINGS = dict.fromkeys(["count", "counts", "e", "electron", "electrons"], "ct") | dict.fromkeys(
    ["adu", "dn"], "adu"
)
_SPELLINGS |= {"jy": "Jy", "beam": "beam", "s": "s", "sec": "s"}

COLUMNS = {
    "NUMBER": (None, "Running number"),
    "PARENT": (None, "NUMBER of the galaxy that this is a clump of, or 0"),
    "X_IMAGE": ("pix", "Position along x; the first pixel's centre is 1"),
    "Y_IMAGE": ("pix", "Position along y; the first pixel's centre is 1"),
    "A_IMAGE": ("pix", "Semi-major axis, 1 sigma"),
    "B_IMAGE": ("pix", "Semi-minor axis, 1 sigma"),
    "THETA_IMAGE": ("deg", "Angle of the major axis, from +x towards +y"),
    "SCORE": (None, "The probability that this is a source"),
    "CLASS": (None, "The most probable class: star, galaxy or one of the user's"),
    "CLASS_PROB": (None, "The probability of CLASS"),
    "CLASS_STAR": (None, "The probability that this is a point source"),
    "ALPHA_J2000": ("deg", "Right ascension"),
    "DELTA_J2000": ("deg", "Declination"),
    "A_WORLD": ("deg", "Semi-major axis on the sky, 1 sigma"),
    "B_WORLD": ("deg", "Semi-minor axis on the sky, 1 sigma"),
    "THETA_J2000": ("deg", "Position angle of the major axis, east of north"),
    "ERRX2_IMAGE": ("pix2", "Variance of X_IMAGE"),
    "ERRY2_IMAGE": ("pix2", "Variance of Y_IMAGE"),
    "XWIN_IMAGE": ("pix", "Windowed centroid along x"),
    "YWIN_IMAGE": ("pix", "Windowed centroid along y"),
    "ERRX2WIN_IMAGE": ("pix2", "Variance of XWIN_IMAGE"),
    "ERRY2WIN_IMAGE": ("pix2", "Variance of YWIN_IMAGE"),
    "ERRAWIN_IMAGE": ("pix", "Semi-major axis of the windowed centroid's error"),
    "ERRBWIN_IMAGE": ("pix", "Semi-minor axis of the windowed centroid's error"),
    "ERRTHETAWIN_IMAGE": ("deg", "Angle of the windowed centroid's error ellipse"),
    "ALPHAWIN_J2000": ("deg", "Right ascension of the windowed centroid"),
    "DELTAWIN_J2000": ("deg", "Declination of the windowed centroid"),
    "ERRAWIN_WORLD": ("deg", "Semi-major axis of its error on the sky"),
    "ERRBWIN_WORLD": ("deg", "Semi-minor axis of its error on the sky"),
    "ERRTHETAWIN_J2000": ("deg", "Position angle of that error, east of north"),
    "FLUX_APER": (FLUX, "Flux in a fixed circular aperture"),
    "FLUXERR_APER": (FLUX, "Error of FLUX_APER"),
    "APCOR": (None, "Factor from FLUX_APER to the total flux of a star"),
    "FLUX_AUTO": (FLUX, "Flux in a Kron aperture"),
    "FLUXERR_AUTO": (FLUX, "Error of FLUX_AUTO"),
    "FLUX_FIT": (FLUX, "Total flux, from one fit of all the sources and the sky"),
    "FLUXERR_FIT": (FLUX, "Error of FLUX_FIT"),
    "X_FIT": ("pix", "Fitted centre along x"),
    "Y_FIT": ("pix", "Fitted centre along y"),
    "RADIUS_FIT": ("pix", "Half-light semi-major axis before the PSF; 0 if fitted as a star"),
    "SERSIC_FIT": (None, "Sersic index; NaN if fitted as a star"),
    "CHI2_FIT": (None, "Reduced chi-squared under the source's profile"),
    "SPREAD_FIT": (None, "Excess width over the PSF; 0 for a star"),
    "SPREADERR_FIT": (None, "Error of SPREAD_FIT"),
    **{f"MAG_{kind}": ("mag", f"FLUX_{kind} as a magnitude") for kind in ("APER", "AUTO", "FIT")},
    **{f"MAGERR_{kind}": ("mag", f"Error of MAG_{kind}") for kind in ("APER", "AUTO", "FIT")},
    "KRON_RADIUS": (None, "The Kron aperture, in multiples of A_IMAGE and B_IMAGE"),
    "FLUX_RADIUS": ("pix", "Radius that holds half of FLUX_AUTO"),
    "FWHM_IMAGE": ("pix", "FWHM of the Gaussian that matches the source"),
    "ELONGATION": (None, "A_IMAGE / B_IMAGE"),
    "SIZE_RATIO": (None, "Size against a star's; under 1.2 is point-like"),
    "SNR_WIN": (None, "Signal-to-noise ratio under the source's own Gaussian"),
    "BACKGROUND": (FLUX, "Sky level in one pixel at the source"),
    "FLAGS": (None, "SExtractor's extraction flags"),
    "EXT_NUMBER": (None, "The HDU that the source lies in"),
    "ORIGIN": (None, "'model' if detected, 'click' if only the user found it"),
    "VERDICT": (None, "The user's: source, reject, unsure or unreviewed"),
    "IMAGE_NAME": (None, "The image's name in the project"),
    "VIGNET": (FLUX, "The pixels round the source, less the sky"),
}


def base_name(name: str) -> str:
    """Return a column's name without the number of a further aperture, such as FLUX_APER for FLUX_APER_1."""
    return re.sub(r"_\d$", "", name)


def column(name: str, values: object, flux_unit: units.UnitBase = units.count) -> Column:
    """Make a column with the unit and description that belong to its name."""
    unit, description = COLUMNS[base_name(name)]
    return Column(values, name, unit=flux_unit if unit == FLUX else unit, description=description, copy=False)


def flux_unit(bunit: object) -> units.UnitBase:
    """Return the unit of a sum of pixels. It is counts with no BUNIT, and none if BUNIT cannot be read."""
    text = re.sub(r"[A-Za-z]+", lambda word: _SPELLINGS.get(word[0].lower(), word[0]), str(bunit or "ct"))
    unit = units.Unit(text, format="fits", parse_strict="silent")
    if isinstance(unit, units.UnrecognizedUnit):
        return units.dimensionless_unscaled
    return unit * units.pix if {units.sr, units.beam, units.arcsec} & set(unit.bases) else unit
