"""Which HDUs of a file show the sky, and which error, weight and mask planes belong to each of them."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Self

from astropy.io import fits

from nova_engine.io.hdus import card, image_hdus, planes_first, text_card


class Role(StrEnum):
    """What an HDU or a file holds, if that is not the sky."""

    ERROR = "error"
    RMS = "RMS"
    VARIANCE = "variance"
    WEIGHT = "weight"
    MASK = "mask"
    DOUBTFUL_MASK = "doubtful mask"
    """A mask under a name that is as often given to masks of the sources."""
    HEADER = "header"
    OTHER = "other"


# A name is split into words, and the first of these patterns that fits a whole word gives the role.
_ENDING = r"(MAP|IMAGE|IMG|IM)?S?"
_ROLE_WORDS = {
    Role.OTHER: re.compile(
        r"(E?PSF|PRF|MODEL|KERNEL|SEG|SEGM|SEGMENTATION|OBJMASK|SRCMASK|BKGMASK|TIERMASK|APERTURE|ZODI|CTX|CONTEXT|CHI"
        rf"|SAMP|NHITS|NEXP|WMAP|EXPMAP|COVERAGE|WAVELENGTH|ZEROFRAME|REFOUT|IMARR|WCSDVARR|REALIZATION|FRACTION){_ENDING}"
    ),
    Role.MASK: re.compile(rf"(SCI|PIXEL|GROUP|DQ|BP|BAD|BIT)?(DQ|MASK|MSK|FLAG|FLG|BPM|BADPIX|QUALITY){_ENDING}"),
    Role.WEIGHT: re.compile(rf"(SCI)?(WHT|WGT|WT|WEIGHT|IVAR|IVM|INVVAR|INVERSEVARIANCE){_ENDING}"),
    Role.VARIANCE: re.compile(rf"(SCI)?(VAR|VARIANCE|STAT){_ENDING}"),
    Role.RMS: re.compile(rf"(SCI)?(RMS|NOISE){_ENDING}"),
    Role.ERROR: re.compile(rf"(SCI)?(ERR|ERROR|SIGMA|STDDEV|UNC|UNCERT|UNCERTAINTY){_ENDING}"),
}
_SKY_WORDS = frozenset(["SCI", "SCIENCE", "IMAGE", "IMG", "DATA", "FLUX", "CAL", "PRIMARY", "COMPRESSED"])
_AMBIGUOUS_WORD = re.compile(rf"(SKY|BKG|BKGD|BACKGROUND|AREA|TIME|CON|COV|EXP|EXPOSURE|RESID|RESIDUAL){_ENDING}")
"""An image under such a name shows the sky only if no other image of the file does."""
_TREATMENT_WORDS = frozenset(["SUB", "SUBTRACTED", "MATCHED", "CORRECTED", "CONVOLVED", "FILTERED"])
"""These turn the name of a by-product into that of a science image, as in PSF_MATCHED and SKY_SUB."""
_NOT_THE_IMAGES_OWN = re.compile(r"VAR_(POISSON|RNOISE|FLAT|DARK)|(SOURCE|OBJECT|STAR|SRC|OBJ)S?[ _.-]MASK")
"""JWST's parts of the variance, and masks of sources, have the words of an error or a mask plane."""
_DECLARED_ROLES = {
    "VARIANCEUNCERTAINTY": Role.VARIANCE,  # CCDData's UTYPE
    "INVERSEVARIANCE": Role.WEIGHT,
    "MSE": Role.VARIANCE,  # ESO's HDUCLAS3
    "RMSE": Role.ERROR,
    "INVMSE": Role.WEIGHT,
    "INVRMSE": Role.OTHER,
    "SDQ": Role.MASK,  # WFPC2's FILETYPE. The planes of such a file are named SCI.
}


@dataclass(frozen=True)
class Plane:
    """An image HDU, as its header describes it.

    Attributes
    ----------
    index
        The HDU's number.
    role
        What it holds, or None if it may show the sky.
    words
        The words and numbers of its name.
    chip
        What is left of the name without the words for its role, and its EXTVER. A chip's planes share this.
    shape
        Its height and width.
    """

    index: int
    role: Role | None
    words: tuple[str, ...]
    chip: tuple[tuple[str, ...], object]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, hdus: fits.HDUList, index: int) -> Self:
        """Describe one HDU of a file."""
        header = hdus[index].header
        words = _words(text_card(header, "EXTNAME"))
        stem = tuple(word for word in words if word not in _SKY_WORDS and not _role_of_name(word))
        chip = stem, card(header, "EXTVER") or 1
        return cls(index, _role(header, hdus[0].header), words, chip, planes_first(hdus[index].shape)[-2:])


def planes_of(hdus: fits.HDUList) -> list[Plane]:
    """Describe every image HDU of a file."""
    return [Plane.of(hdus, index) for index in image_hdus(hdus)]


def sky_planes(planes: list[Plane]) -> list[Plane]:
    """Choose the SCI extensions, or else every image that has no other role."""
    possible = [plane for plane in planes if plane.role is None]
    plain = [plane for plane in possible if not _is_ambiguous(plane.words)] or possible
    science = [plane for plane in plain if {"SCI", "SCIENCE"} & set(plane.words)]
    # Beside a plain SCI, a name such as SCI_BKSUB is another version of the same image.
    unqualified = [plane for plane in science if all(word.isdigit() for word in plane.chip[0])]
    has_plain_name = any(not plane.chip[0] for plane in science)
    return unqualified if has_plain_name else science or plain


def partners(skies: list[Plane], planes: list[Plane], same_file: bool) -> dict[int, list[Plane]]:
    """Find each sky image's own planes among the planes of one role.

    A plane belongs to the image with its chip's name and EXTVER. Failing that, it belongs to the image in the same
    place if there are as many planes as images, and otherwise to the image that it follows in the file.

    Returns
    -------
    dict
        The planes of the right shape, by the number of the sky image's HDU.
    """
    chips = Counter(sky.chip for sky in skies)
    by_chip = {sky.chip: sky for sky in skies if chips[sky.chip] == 1}
    named = {plane.chip for plane in planes} & by_chip.keys()
    found = defaultdict(list)
    starts = [sky.index for sky in skies]
    for place, plane in enumerate(planes):
        sky = by_chip.get(plane.chip)
        if sky is None and len(planes) == len(skies) and skies[place].chip not in named:
            sky = skies[place]
        if sky is None and same_file and skies:
            before = skies[max(bisect(starts, plane.index) - 1, 0)]
            sky = before if plane.chip[0] in (before.chip[0], ()) else None
        if sky is not None and sky.shape == plane.shape:
            found[sky.index].append(plane)
    return found


def _role(header: fits.Header, primary: fits.Header) -> Role | None:
    declared = [text_card(header, "UTYPE"), text_card(header, "HDUCLAS3"), text_card(primary, "FILETYPE")]
    names = [text_card(header, key) for key in ("EXTTYPE", "EXTNAME", "HDUCLAS2")]
    names += [text_card(header, key) or text_card(primary, key) for key in ("PRODTYPE", "IMTYPE")]
    return next(filter(None, [*map(_DECLARED_ROLES.get, declared), *map(_role_of_name, names)]), None)


@lru_cache(1024)
def _role_of_name(name: str) -> Role | None:
    if _NOT_THE_IMAGES_OWN.search(name):
        return Role.OTHER
    words = _words(name.replace("INV_VAR", "INVVAR").replace("INVERSE_VARIANCE", "INVVAR"))
    roles = (role for role, pattern in _ROLE_WORDS.items() if any(map(pattern.fullmatch, words)))
    return next((role for role in roles if role != Role.OTHER or _TREATMENT_WORDS.isdisjoint(words)), None)


def _is_ambiguous(words: tuple[str, ...]) -> bool:
    return any(map(_AMBIGUOUS_WORD.fullmatch, words)) and _TREATMENT_WORDS.isdisjoint(words)


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[A-Z]+|\d+", name))
