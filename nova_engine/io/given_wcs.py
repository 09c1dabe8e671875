"""A WCS from outside the image's header: a SCAMP header file beside it, or one that the caller gives."""

from copy import copy
from pathlib import Path

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import fit_wcs_from_points
from astropy.wcs.wcsapi import BaseHighLevelWCS

from nova_engine.errors import NovaError
from nova_engine.io.frame import IN_MEMORY
from nova_engine.io.hdus import card, reading, text_card
from nova_engine.io.roles import planes_of, sky_planes
from nova_engine.io.wcs_header import MATRIX_CARD, OTHER_DISTORTION_CARD, PV_CARD, SIP_CARD, WCS_CARD, remove_cards

type GivenWcs = BaseHighLevelWCS | fits.Header
"""astropy's WCS, any other with its interface, such as a GWCS, or a header that holds one."""

_COMMENTARY = ("", "COMMENT", "HISTORY")
_LOOKUP_TABLES = ("WCSDVARR", "D2IMARR")
_FIT_GRID, _FIT_DEGREES = 16, (1, 3, 5)
"""A WCS is sampled at this many points along each side, and fitted with these degrees in turn."""
_FIT_TOLERANCE = 0.01
"""A polynomial may stand in for a WCS if it is this close to it, in pixels."""


def read_head_file(path: Path) -> list[fits.Header]:
    """Read a SCAMP header file, which has a card on each line, and END after the cards of each image."""
    sections = [fits.Header()]
    with reading(path, "a header"):
        # SCAMP's comments hold letters that are not ASCII, and an editor may add a byte order mark.
        for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
            if line.strip() == "END":
                sections.append(fits.Header())
            elif line[8:9] == "=" or line.startswith("HIERARCH"):
                entry = fits.Card.fromstring(line.encode("ascii", "replace").decode()[:80])
                if entry.keyword not in _COMMENTARY:
                    sections[-1].append(entry)
    return sections if sections[-1] else sections[:-1]


def with_head_cards(header: fits.Header, head: fits.Header) -> fits.Header:
    """Return a header in which the cards of a SCAMP header override the image's own, as in SExtractor.

    A matrix or a polynomial is replaced as a whole, since terms that were left over would belong to another solution.
    """
    merged = header.copy()
    if "CD1_1" in head and "CD2_2" in head:
        remove_cards(merged, MATRIX_CARD, SIP_CARD)
        if (text_card(head, "CTYPE1") or text_card(header, "CTYPE1"))[5:] not in ("TNX", "ZPX"):
            remove_cards(merged, OTHER_DISTORTION_CARD)
    if any(map(PV_CARD.fullmatch, head)):
        remove_cards(merged, PV_CARD, SIP_CARD)
    if "RADECSYS" in head:
        merged.remove("RADESYS", ignore_missing=True)
    for key in head:
        merged[key] = card(head, key)
    return merged


def with_given_wcs(hdus: fits.HDUList, wcs: GivenWcs) -> fits.HDUList:
    """Return HDUs in which a WCS takes the place of that of the only sky image. The given HDUs are not changed."""
    if len(skies := sky_planes(planes_of(hdus))) != 1:
        raise NovaError(f"wcs= is for one image, and these HDUs hold {len(skies)}. Pass one HDU.")
    index = skies[0].index
    pixels = hdus[index].data  # Reading scaled pixels changes the header, so this comes first.
    header, tables = with_wcs_cards(hdus[index].header, wcs, skies[0].shape)
    sky = (fits.ImageHDU if index else fits.PrimaryHDU)(pixels, header)
    others = [sky if number == index else hdu for number, hdu in enumerate(hdus)]
    return fits.HDUList([hdu for hdu in others if not (tables and hdu.name in _LOOKUP_TABLES)] + tables)


def with_wcs_cards(
    header: fits.Header, wcs: GivenWcs, shape: tuple[int, ...]
) -> tuple[fits.Header, list[fits.ImageHDU]]:
    """Return a copy of a header with the cards of another WCS, and the HDUs of that WCS's lookup tables."""
    with reading(IN_MEMORY):
        cards, tables = _as_cards(wcs, shape)
    header = header.copy()
    remove_cards(header, WCS_CARD)
    header.extend(copy(entry) for entry in cards.cards if WCS_CARD.fullmatch(entry.keyword))
    return header, tables


def _as_cards(wcs: GivenWcs, shape: tuple[int, ...]) -> tuple[fits.Header, list[fits.ImageHDU]]:
    """Express a WCS as cards, and as the HDUs of any lookup tables."""
    if isinstance(wcs, fits.Header):
        return wcs, []
    if not isinstance(wcs, BaseHighLevelWCS):
        raise NovaError(f"wcs= takes an astropy WCS or a header, and not a {type(wcs).__name__}.")
    if not isinstance(wcs, WCS):
        wcs = _fitted(wcs, shape)
    if not wcs.has_celestial:
        return fits.Header(), []
    primary, *tables = wcs.to_fits(relax=True)
    if wcs.sip is not None and not wcs.wcs.ctype[0].endswith("-SIP"):
        # astropy adds the suffix, which would hide that the terms are left over from before drizzling.
        primary.header.update(CTYPE1=wcs.wcs.ctype[0], CTYPE2=wcs.wcs.ctype[1])
    return primary.header, tables


def _fitted(wcs: BaseHighLevelWCS, shape: tuple[int, ...]) -> WCS:
    """Fit a FITS WCS to one that has no cards, such as a GWCS or that of a slice of an NDData."""
    x, y = (axis.ravel() for axis in np.meshgrid(*(np.linspace(0, side - 1, _FIT_GRID) for side in shape[::-1])))
    if wcs.low_level_wcs.pixel_n_dim != 2 or not isinstance(places := wcs.pixel_to_world(x, y), SkyCoord):
        return WCS()
    for degree in _FIT_DEGREES:
        fitted = fit_wcs_from_points((x, y), places.icrs, sip_degree=degree if degree > 1 else None)
        if np.abs(np.subtract(fitted.world_to_pixel(places), [x, y])).max() < _FIT_TOLERANCE:
            return fitted
    raise NovaError(f"This WCS cannot be expressed in FITS cards to within {_FIT_TOLERANCE} px. Pass an astropy WCS.")
