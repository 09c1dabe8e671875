"""The files that lie beside an image and belong to it: its weights, errors, masks and SCAMP header."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from nova_engine.io.roles import Role

FITS_SUFFIX, PACKED_SUFFIX = r"\.(fits|fit|fts)", r"\.(gz|bz2|fz|xz|zip)"
"""Patterns for the suffix of a FITS file, and for that of a compressed file."""
_ENDING = re.compile(rf"({FITS_SUFFIX})?({PACKED_SUFFIX})*$", re.IGNORECASE)
_USUAL_ENDINGS = (".fits", ".fits.fz", ".fits.gz")
"""An archive often compresses a mask and not its image."""
_TAGS = {
    **dict.fromkeys(["weight", "wht"], Role.WEIGHT),
    "rms": Role.RMS,
    "err": Role.ERROR,
    "var": Role.VARIANCE,
    **dict.fromkeys(["flag", "dq"], Role.MASK),
    "mask": Role.DOUBTFUL_MASK,
    **dict.fromkeys(["psf", "model", "seg", "segm", "bkg", "ctx"], Role.OTHER),
}
"""What follows an image's name, or takes the place of its `sci`, in the name of a companion."""
_TAGGED = re.compile(rf"(.+)[._]({'|'.join(_TAGS)})")
_ARCHIVE_NAMES = [
    # The part before, the image's own part, the part after, and what takes the place of the own part in each companion.
    (r".*_o[oksp]", "i", r"_.*", {"w": Role.WEIGHT, "d": Role.MASK, "e": Role.OTHER}),  # NOIRLab
    (r".*_", "sciimg", "", {"mskimg": Role.MASK, "sciimgdaopsfcent": Role.OTHER, "diffimgpsf": Role.OTHER}),  # ZTF
    (r".*_", "scimrefdiffimg", "", {"mskimg": Role.MASK}),
    (r".*_", "refimg", "", {"refunc": Role.ERROR, "refcov": Role.OTHER}),
    (r".*_c", "0", "[mf]", {"1": Role.MASK}),  # WFPC2
    (r".*_", "d", "0[mf]", {"q": Role.MASK}),
    (r"rings\.v3\.skycell\..*", "", "", {".wt": Role.VARIANCE, ".num": Role.OTHER, ".exp": Role.OTHER}),  # Pan-STARRS
    (r".*_", "maic", "", {"munc": Role.ERROR, "mcov": Role.OTHER}),  # Spitzer
    (r".*-w[1-4]-", "int", r"-(1b|3)", {"unc": Role.ERROR, "msk": Role.OTHER, "cov": Role.OTHER}),  # WISE
    (r"legacysurvey-.*-", "image", r"-\w+", {"invvar": Role.WEIGHT, "model": Role.OTHER, "nexp": Role.OTHER}),
]
_NEVER_THE_SKY = re.compile(r"ztf_.*_(mskimg|refunc|refcov|sciimgdaopsfcent|diffimgpsf)|u\w{8}_(c1|q0)[mf]")
"""These names leave no doubt, even where the image is absent."""


def files_beside(path: Path) -> Iterator[tuple[Role, Path]]:
    """Yield each file that an image's frames depend on, with its role.

    Examples are `a.weight.fits` and `a.head` for `a.fits`, and `a_wht.fits` for `a_sci.fits`.
    """
    stem, ending = _split(path)
    if not ending:
        return
    untagged = re.sub(r"[._]sci$", "", stem)
    names = [(role, untagged + mark + tag) for tag, role in _TAGS.items() for mark in "._"]
    for before, own, after, others in _ARCHIVE_NAMES:
        if parts := re.fullmatch(rf"(?P<before>{before}){own}(?P<after>{after})", stem):
            names += [(role, parts["before"] + other + parts["after"]) for other, role in others.items()]
    for role, name in names:
        if role != Role.OTHER and (file := _existing(path, name, (ending, *_USUAL_ENDINGS))):
            yield role, file
    # SExtractor replaces only the last suffix, and so looks for a.fits.head beside a.fits.fz.
    if file := _existing(path, stem, [".head"]) or _existing(path, path.stem, [".head"]):
        yield Role.HEADER, file


def is_companion(path: Path) -> bool:
    """Tell whether a file's name makes it the weights, mask or another by-product of an image."""
    stem, ending = _split(path)
    if not ending:
        return False
    images = []
    if tagged := _TAGGED.fullmatch(stem):
        images += [tagged[1] + tag for tag in ("", "_sci", ".sci")]
    for before, own, after, others in _ARCHIVE_NAMES:
        if parts := re.fullmatch(rf"(?P<before>{before})({'|'.join(map(re.escape, others))})(?P<after>{after})", stem):
            images.append(parts["before"] + own + parts["after"])
    has_image = any(_existing(path, name, (ending, *_USUAL_ENDINGS)) for name in images)
    return has_image or bool(_NEVER_THE_SKY.fullmatch(stem))


def _split(path: Path) -> tuple[str, str]:
    stem = _ENDING.sub("", path.name, count=1)
    return stem, path.name[len(stem) :]


def _existing(beside: Path, stem: str, endings: tuple[str, ...] | list[str]) -> Path | None:
    # os.path is several times faster than pathlib here, and takes a name that is too long for one that is absent.
    start = os.path.join(os.path.dirname(beside), stem)  # noqa: PTH118, PTH120
    return next((Path(start + end) for end in dict.fromkeys(endings) if os.path.isfile(start + end)), None)  # noqa: PTH113
