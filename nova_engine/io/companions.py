"""An image's error, variance, weight and mask planes, inside its file or beside it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from nova_engine.geometry.ellipses import Mask
from nova_engine.io.frame import Frame, Variance
from nova_engine.io.hdus import card, image_hdus, open_fits, plane_count, read_plane, reading, role_of, sky_hdus

_TAGS = {"weight": "weight", "wht": "weight", "rms": "rms", "err": "error", "var": "variance"}
_TAGS |= {"mask": "unknown", "flag": "mask", "dq": "mask"}
_ENDING = r"(?P<ending>\.(?:fits|fit|fts)(?:\.\w+)?)"
_NOIRLAB = r"_(o[oksp])i_"
_LSST_FAULTS = ("MP_BAD", "MP_CR", "MP_NO_DATA")
_CCDDATA_ROLES = {"VarianceUncertainty": "variance", "InverseVariance": "weight"}
_HST_SATURATION = {"ACS": 256, "WFC3": 256, "STIS": 256, "NICMOS": 64, "WFPC2": 8}
MOSTLY = 0.9
"""A mask that covers more than this marks the good pixels, or the sky. Nova cannot tell which, and leaves it out."""


def is_companion(path: Path) -> bool:
    """Whether the file's name makes it the weight or mask of an image beside it."""
    tagged = rf"[._](?:{'|'.join(_TAGS)}){_ENDING}$"
    names = {re.sub(tagged, rf"{tag}\g<ending>", path.name) for tag in ("", "_sci", ".sci")}
    names.add(re.sub(r"_(o[oksp])[wd]_", r"_\1i_", path.name))
    return any(path.with_name(name).is_file() for name in names - {path.name})


def with_companions(frame: Frame, hdus: fits.HDUList) -> Frame:
    frame = _with_blank_card(frame)
    if frame.hdu not in (skies := sky_hdus(hdus)):
        return frame
    inside = [(role, index) for index in image_hdus(hdus) if (role := role_of(hdus, index)) not in (None, "other")]
    for role in dict.fromkeys(role for role, _ in inside):
        of_role = [index for its_role, index in inside if its_role == role]
        if (index := _partner(hdus, of_role, hdus[frame.hdu], skies.index(frame.hdu), len(skies))) is not None:
            frame = _with_plane(frame, str(role), hdus[index], f"HDU {index} {hdus[index].name}")
    for role, path in files_beside(frame.path):
        if role == "unknown":
            advice = "Such masks often cover the sources. If it marks bad pixels, name it .flag. in place of mask"
            frame = _noting(frame, f"{path.name} is not used. {advice}.")
            continue
        with open_fits(path) as others, reading(path):
            index = _partner(others, image_hdus(others), hdus[frame.hdu], skies.index(frame.hdu), len(skies))
            if index is None:
                frame = _noting(frame, f"{path.name} is left out, since none of its images matches this one.")
            else:
                frame = _with_plane(frame, role, others[index], path.name)
                if path.name in frame.companions:
                    frame = _noting(frame, f"{path.name} is used as its {role} plane.")
    return frame


def files_beside(path: Path) -> Iterator[tuple[str, Path]]:
    """`a.weight.fits` for `a.fits`, `a_wht.fits` for `a_sci.fits`, and NOIRLab's `_oow_` and `_ood_` for `_ooi_`."""
    names = [(role, re.sub(_NOIRLAB, rf"_\1{letter}_", path.name)) for role, letter in (("weight", "w"), ("mask", "d"))]
    for tag, role in _TAGS.items():
        names += [(role, re.sub(rf"(?:[._]sci)?{_ENDING}$", rf"{mark}{tag}\g<ending>", path.name)) for mark in "._"]
    for role, name in names:
        if name != path.name and path.with_name(name).is_file():
            yield role, path.with_name(name)


def _partner(hdus: fits.HDUList, among: list[int], sky: fits.ImageHDU, place: int, skies: int) -> int | None:
    """The one with the chip's name, or in the same place in the file, or with its EXTVER; and of the same shape."""
    partners = [index for index in among if hdus[index].name == sky.name and hdus[index].ver == sky.ver]
    partners = partners or ([among[place]] if len(among) == skies else [i for i in among if hdus[i].ver == sky.ver])
    return partners[0] if len(partners) == 1 and hdus[partners[0]].shape[-2:] == sky.shape[-2:] else None


def _with_plane(frame: Frame, role: str, hdu: fits.ImageHDU, origin: str) -> Frame:
    if role != "mask" and frame.variance is not None:
        return frame
    values = read_plane(frame.path, hdu, frame.plane if plane_count(hdu) > 1 else 0)
    variance = frame.variance
    role = _CCDDATA_ROLES.get(card(hdu.header, "UTYPE"), role)
    saturated = frame.saturated
    if role == "mask":
        bad, saturated = _flagged(values, hdu.header, frame.header)
    else:
        with np.errstate(divide="ignore", over="ignore"):
            variances = values.astype(float) ** {"error": 2, "rms": 2, "variance": 1, "weight": -1}[role]
        bad = ~(np.isfinite(variances) & (values > 0))
        variance = Variance(variances, relative=role == "weight", of_sky=role in ("weight", "rms"))
    if bad[np.isfinite(frame.pixels) & (frame.pixels != 0)].sum() > MOSTLY * np.count_nonzero(
        np.nan_to_num(frame.pixels)
    ):
        return _noting(frame, f"{origin} is left out, since it rules out nearly every pixel.")
    return replace(_masking(frame, bad), saturated=saturated, variance=variance, companions=(*frame.companions, origin))


def _flagged(values: NDArray[Any], own: fits.Header, image: fits.Header) -> tuple[Mask, Mask]:
    """The faulty pixels, and the saturated ones. Any flag is a fault, except where a pipeline is known to differ."""
    flags = np.ceil(np.abs(np.nan_to_num(values, nan=1))).astype(np.int64)
    instrument = str(card(image, "INSTRUME"))
    faults, saturation = -1, _HST_SATURATION.get(instrument, 0)
    if instrument == "DECam" and flags.max() < 10:  # Codes, and not bits.
        return (flags != 0) & (flags != 3), flags == 3
    if card(image, "TELESCOP") == "JWST":
        faults, saturation = 1, 2  # DO_NOT_USE and SATURATED
    elif instrument == "NICMOS":
        faults = ~(1024 | 2048)  # These two mark sources.
    elif card(own, "MP_DETECTED") is not None:
        faults, saturation = (
            sum(1 << bit for name in names if isinstance(bit := card(own, name), int))
            for names in (_LSST_FAULTS, ["MP_SAT"])
        )
    return (flags & faults & ~saturation) != 0, (flags & saturation) != 0


def _with_blank_card(frame: Frame) -> Frame:
    """astropy leaves BLANK pixels as they are in unsigned images."""
    blank = card(frame.header, "BLANK")
    zero = card(frame.header, "BZERO") or 0
    if not isinstance(blank, int) or not isinstance(zero, int | float) or (card(frame.header, "BITPIX") or 0) < 0:
        return frame
    return _masking(frame, frame.pixels == blank + zero)


def _masking(frame: Frame, bad: Mask) -> Frame:
    return replace(frame, bad=bad if frame.bad is None else bad | frame.bad) if bad.any() else frame


def _noting(frame: Frame, notice: str) -> Frame:
    return replace(frame, notices=(*frame.notices, f"{frame.path.name}: {notice}"))
