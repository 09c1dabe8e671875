"""From the cards of a header, as observatories and programs write them, to a celestial WCS."""

import re
from contextlib import suppress
from copy import copy

from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import wcs_to_celestial_frame

from nova_engine.errors import NovaError
from nova_engine.io.hdus import card, number_card, text_card

PLACING_CARD = re.compile(r"(CRVAL|CRPIX|CDELT|CROTA)[12]|(CD|PC)[12]_[12]")
MATRIX_CARD = re.compile(r"(CDELT|CROTA)[12]|(CD|PC)([12]_[12]|00[12]00[12])")
PV_CARD = re.compile(r"PV([12])_(\d+)")
SIP_CARD = re.compile(r"(A|B|AP|BP)_(ORDER|DMAX|\d+_\d+)")
OTHER_DISTORTION_CARD = re.compile(
    r"(C[PQ]DIS|C[PQ]ERR|D2IMDIS|D2IMERR)[12]?|(DP|DQ|D2IM)[12](\..*)?|AXISCORR|WAT[012]_\d+|PROJP\d"
    r"|AMD[XY]\d+|PPO\d|PLT(RA|DEC)\w+|[XY]PIXELSZ|CNPIX[12]"  # A plate solution of the DSS.
)
_SYSTEM_CARDS = ("EQUINOX", "RADESYS", "RADECSYS")
_OTHER_CARD = re.compile(r"(CTYPE|CUNIT)[12]|EQUINOX|EPOCH|RADESYS|RADECSYS|(LON|LONG|LAT)POLE|PS[12]_\d+")
_CONTEXT_CARD = re.compile(r"NAXIS[12]|DATE-OBS|MJD-OBS")
_KINDS = PLACING_CARD, MATRIX_CARD, PV_CARD, SIP_CARD, OTHER_DISTORTION_CARD, _OTHER_CARD
WCS_CARD = re.compile("|".join(kind.pattern for kind in _KINDS))
"""The cards of the main WCS of the first two axes."""

_EQUINOXES = 1800, 2200
"""Outside these years, a value such as 0 only stands for "unknown"."""
_LAST_STANDARD_PV = 4
"""The FITS standard gives PV1_0 to PV1_4 a meaning for TAN, and none to the terms of the latitude axis."""


def celestial_wcs(header: fits.Header, hdus: fits.HDUList) -> tuple[WCS | None, list[str]]:
    """Make the WCS of an image's first two axes.

    Parameters
    ----------
    header
        The image's cards, with those that it inherits.
    hdus
        The HDUs of its file, which may hold lookup tables of the distortion.

    Returns
    -------
    wcs : astropy.wcs.WCS or None
        None if the header has no sky axes.
    notices : list of str
        What was left out.

    Raises
    ------
    NovaError
        If the header has sky axes that cannot be used.
    """
    cards = _wcs_cards(header)
    _read_equinox(cards)
    notices = _keep_one_distortion(cards, _is_drizzled(header))
    try:
        wcs = WCS(cards, hdus)
        if not wcs.has_celestial:
            return None, []
        # astropy would read ecliptic longitude as right ascension.
        if wcs.wcs.lngtyp not in ("RA", "GLON"):
            raise NovaError(f"its axes are {wcs.wcs.lngtyp} and {wcs.wcs.lattyp}, and not equatorial or Galactic.")
        wcs_to_celestial_frame(wcs)
    except (ValueError, LookupError, TypeError, AttributeError, MemoryError) as error:
        # wcslib reports some bad distortion cards as MemoryError.
        raise NovaError((str(error).strip() or type(error).__name__).splitlines()[-1]) from error
    _check_cards(cards)
    return wcs, notices


def inherited_header(own: fits.Header, primary: fits.Header, is_only_image: bool) -> fits.Header:
    """Return an extension's cards, followed by those of the primary header that apply to it.

    The primary header's WCS applies only if the file has one image, which has no WCS of its own. Its equinox and
    reference system apply to every image that states neither.
    """
    header = own.copy()
    if own is primary:
        return header
    inherits = card(own, "INHERIT") is not False
    takes_wcs = inherits and is_only_image and "CTYPE1" not in own and "CTYPE1" in primary and not primary["NAXIS"]
    # J2000 is left as ICRS, which is what Hubble's and other archives' headers mean by it.
    is_j2000 = re.fullmatch(r"J?2000\.?0*", str(card(primary, "EQUINOX")).strip())
    takes_system = inherits and not is_j2000 and "EQUINOX" not in own and "EPOCH" not in own
    own_system = text_card(own, "RADESYS") or text_card(own, "RADECSYS")
    for entry in primary.cards:
        if entry.keyword in _SYSTEM_CARDS:
            applies = takes_system and (not own_system or (entry.keyword == "EQUINOX" and own_system != "ICRS"))
        else:
            applies = takes_wcs or not WCS_CARD.fullmatch(entry.keyword)
        if applies and entry.keyword not in own:
            header.append(copy(entry), end=True)
    return header


def remove_cards(header: fits.Header, *kinds: re.Pattern[str]) -> None:
    """Delete the cards whose keywords fit any of these patterns."""
    for index, entry in reversed(list(enumerate(header.cards))):
        if any(kind.fullmatch(entry.keyword) for kind in kinds):
            del header[index]


def _wcs_cards(header: fits.Header) -> fits.Header:
    """Copy the cards of the first two axes alone.

    astropy repairs a header, such as one with CUNIT = 'degree', only after it has taken two axes from a cube, and fails
    in that step on what it could have repaired. Distortions need exactly two axes.
    """
    cards = fits.Header({"NAXIS": 2, "WCSAXES": 2})
    for entry in header.cards:
        key = entry.keyword
        if key not in cards and (WCS_CARD.fullmatch(key) or _CONTEXT_CARD.fullmatch(key)):
            value = card(header, key)
            if isinstance(value, str) and any(kind.fullmatch(key) for kind in (PLACING_CARD, PV_CARD, SIP_CARD)):
                with suppress(ValueError):
                    value = cards[key] = float(value)
            if key not in cards and (value is not None or PLACING_CARD.fullmatch(key)):
                cards.append(fits.Card(key) if value is None else copy(entry), end=True)
    return cards


def _read_equinox(cards: fits.Header) -> None:
    """Turn text such as 'B1950' or '2000.0' into the number that wcslib needs."""
    for key in ("EPOCH", "EQUINOX"):
        stated = re.fullmatch(r"([BJ]?) ?(\d+\.?\d*)", str(cards.pop(key, "")).strip().upper())
        if stated and _EQUINOXES[0] <= float(stated[2]) <= _EQUINOXES[1]:
            cards["EQUINOX" if key == "EQUINOX" else "EPOCH"] = float(stated[2])
            if key == "EQUINOX" and stated[1] and not any(name in cards for name in _SYSTEM_CARDS[1:]):
                cards["RADESYS"] = {"B": "FK4", "J": "FK5"}[stated[1]]
    if "EQUINOX" in cards:
        cards.remove("EPOCH", ignore_missing=True)


def _keep_one_distortion(cards: fits.Header, is_drizzled: bool) -> list[str]:
    """Leave either the SIP or the PV terms, and make CTYPE say which. Return a notice if neither is applied."""
    kinds = {key: text_card(cards, key) for key in ("CTYPE1", "CTYPE2")}
    projection = kinds["CTYPE1"][5:]
    has_sip = (number_card(cards, "A_ORDER") or 0) > 1
    if projection == "TAN-SIP" and has_sip:
        remove_cards(cards, PV_CARD)
    elif projection == "TPV" or (projection in ("TAN", "TAN-SIP") and _has_scamp_terms(cards)):
        remove_cards(cards, SIP_CARD)
        cards.update({key: kind[:5] + "TPV" for key, kind in kinds.items()})
        for key in ("PV1_1", "PV2_1"):
            cards.setdefault(key, 1.0)
        return []
    elif projection in ("TAN", "TAN-SIP") and not any(cards["PV?_*"].values()):
        remove_cards(cards, PV_CARD)  # Zeros that a program wrote for "no distortion".
    if has_sip and len(projection) == 3:
        if is_drizzled:
            remove_cards(cards, SIP_CARD)
            return ["Its SIP terms are not applied, since drizzling has taken the distortion out."]
        cards.update({key: f"{kind}-SIP" for key, kind in kinds.items()})
    return []


def _has_scamp_terms(cards: fits.Header) -> bool:
    """Tell SCAMP's polynomial, which it wrote under the name TAN, from the standard's own use of PV cards."""
    latitude = "2" if text_card(cards, "CTYPE1").startswith(("RA", "GLON")) else "1"
    terms = [term for term in map(PV_CARD.fullmatch, cards) if term and cards[term[0]]]
    return any(int(term[2]) > (0 if term[1] == latitude else _LAST_STANDARD_PV) for term in terms)


def _is_drizzled(header: fits.Header) -> bool:
    steps = text_card(header, "DRIZCORR"), text_card(header, "S_RESAMP")
    return "COMPLETE" in steps or any(key in header for key in ("NDRIZIM", "NDRIZ", "D001DATA", "RESAMPT1"))


def _check_cards(cards: fits.Header) -> None:
    """Refuse absent or malformed cards, for which wcslib would assume a field at (0, 0) with one degree to a pixel."""
    if "AMDX1" in cards:  # A plate solution of the DSS needs none of them.
        return
    for key in filter(PLACING_CARD.fullmatch, cards):
        if number_card(cards, key) is None:
            raise NovaError(f"{key} is not a number.")
    for choices in (["CRVAL1"], ["CRVAL2"], ["CDELT1", "CD1_1", "CD1_2", "PC1_1", "PC1_2"]):
        if not any(key in cards for key in choices):
            raise NovaError(f"{choices[0]} is missing.")
