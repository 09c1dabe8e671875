"""Reading the sky images of a FITS file, each with its WCS and its planes."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from astropy.io import fits

from nova_engine.errors import NovaError
from nova_engine.io.colours import COLOURS, averaged_frame
from nova_engine.io.companions import files_beside, is_companion
from nova_engine.io.conversions import linear_values, with_linear_pixels
from nova_engine.io.fits_file import FitsFile, open_fits
from nova_engine.io.flags import named_convention
from nova_engine.io.frame import Frame, name_of, refusal
from nova_engine.io.given_wcs import read_head_file, with_head_cards
from nova_engine.io.hdus import plane_count, reading, text_card
from nova_engine.io.planes import MaskCheck, as_variance, with_mask, with_variance
from nova_engine.io.raw import with_raw_frame_prepared
from nova_engine.io.roles import Role
from nova_engine.io.wcs_header import celestial_wcs, inherited_header

Hdu = int | str | None
NO_SKY_POSITIONS = "gets no sky positions"
_MASKS = Role.MASK, Role.DOUBTFUL_MASK
_OTHER_CUBES = ("BANDS", "BAND0", "NFRAMES", "NUMKIN", "NGROUPS", "NINTS")
"""Cards that mark a cube of bands, exposures or readouts."""


@dataclass(frozen=True)
class _Beside:
    """The open companion files of an image, and the name and the sections of its SCAMP header file."""

    files: list[tuple[Role, FitsFile]]
    head_name: str
    heads: dict[int, fits.Header]


def read_fits(file: FitsFile, wanted: Hdu, plane: int | None) -> Iterator[Frame]:
    """Yield the frame of the HDU with this number or name, or of every sky image. `plane` counts from 0."""
    chosen = _choose(file, wanted)
    with ExitStack() as stack:
        beside = _open_companions(file, stack)
        for index in chosen:
            frame = _read(file, index, plane, beside, len(chosen))
            if len(chosen) > 1 and index == chosen[0]:
                listed = f"{name_of(file.path)} holds {len(chosen)} images: HDUs {', '.join(map(str, chosen))}."
                frame = replace(frame, notices=(listed, *frame.notices))
            yield replace(frame, hdus=file.listing)


def _choose(file: FitsFile, wanted: Hdu) -> list[int]:
    if wanted is None:
        if is_companion(file.path):
            raise refusal(file.path, "holds no sky image, but by its name the weights, flags or model of another.")
        if not file.skies:
            raise refusal(file.path, "holds no sky image.")
        return [sky.index for sky in file.skies]
    if isinstance(wanted, int) and wanted in file.images:
        return [wanted]
    named = [index for index, name in file.listing if str(wanted).upper() in (str(index), name.upper())]
    if not named:
        listed = ", ".join(f"{index} {name}".strip() for index, name in file.listing) or "none"
        raise refusal(file.path, f"HDU {wanted} is not an image. Its images: {listed}.")
    return named[:1]


def _open_companions(file: FitsFile, stack: ExitStack) -> _Beside:
    files: list[tuple[Role, FitsFile]] = []
    head_name, heads = "", {}
    for role, path in files_beside(file.path):
        if role != Role.HEADER:
            files.append((role, stack.enter_context(open_fits(path))))
            continue
        sections = read_head_file(path)
        # SCAMP writes a section for each image that SExtractor searched, which by default is every image HDU.
        searched = [sky.index for sky in file.skies] if len(sections) == len(file.skies) else list(file.images)
        head_name, heads = path.name, dict(zip(searched, sections, strict=False))
    return _Beside(files, head_name, heads)


def _read(file: FitsFile, index: int, plane: int | None, beside: _Beside, chips: int) -> Frame:
    with reading(file.path):
        header = inherited_header(file.hdus[index].header, file.hdus[0].header, len(file.skies) == 1)
        if index in beside.heads:
            header = with_head_cards(header, beside.heads[index])
    frame = with_header_wcs(replace(_read_pixels(file, index, plane, header), chips=chips), file.hdus)
    if index in beside.heads:
        frame = frame.with_notice(f"The cards of {beside.head_name} take the place of its own, as in SExtractor.")
    elif beside.head_name:
        frame = frame.with_notice(f"{beside.head_name} is left out, since it has no cards for HDU {index}.")
    if index not in file.own_planes:  # A plane that the user has asked for is shown as it is.
        return frame
    return _with_planes(with_raw_frame_prepared(with_linear_pixels(frame)), file, beside)


def _read_pixels(file: FitsFile, index: int, plane: int | None, header: fits.Header) -> Frame:
    planes = plane_count(file.hdus[index])
    if plane is None and planes == COLOURS and _has_colour_axis(header):
        frame = averaged_frame(file.path, [file.pixels(index, colour) for colour in range(COLOURS)])
        frame = frame.with_notice(
            "Its three planes are taken for colours, and averaged. Choose a plane to use one alone."
        )
        return replace(frame, hdu=index, planes=planes, header=header)
    unchosen = planes > 1 and plane is None
    notices = (f"{name_of(file.path)} is a cube of {planes} planes; the first is used.",) if unchosen else ()
    return Frame(file.path, index, file.pixels(index, plane or 0), None, notices, plane or 0, planes, header)


def _has_colour_axis(header: fits.Header) -> bool:
    """Capture and stacking programs seldom say that three planes are colours, but other cubes name their third axis."""
    is_named_otherwise = not re.fullmatch(r"|LINEAR|RGB|COLOU?RS?", text_card(header, "CTYPE3"))
    return header["NAXIS"] == 3 and not is_named_otherwise and not any(key in header for key in _OTHER_CUBES)


def with_header_wcs(frame: Frame, hdus: fits.HDUList) -> Frame:
    """Give a frame the WCS in its header, or a notice of why that cannot be used. `hdus` hold any lookup tables."""
    with reading(frame.path):
        try:
            wcs, notices = celestial_wcs(frame.header, hdus)
        except NovaError as error:
            notice = f"{name_of(frame.path)} {NO_SKY_POSITIONS}, since its WCS cannot be used: {error}"
            return replace(frame, notices=(*frame.notices, notice))
    for notice in notices:
        frame = frame.with_notice(notice)
    return replace(frame, wcs=wcs)


def _with_planes(frame: Frame, file: FitsFile, beside: _Beside) -> Frame:
    if not file.own_planes[frame.hdu] and not beside.files:
        return frame
    check = MaskCheck(frame)
    # Masks go first, since they tell which of the pixels without a variance are merely saturated.
    for plane in sorted(file.own_planes[frame.hdu], key=lambda plane: plane.role != Role.MASK):
        origin = f"HDU {plane.index} {file.hdus[plane.index].name}".strip()
        frame = _with_plane(frame, plane.role or Role.OTHER, file, plane.index, origin, check)
    for role, other in beside.files:
        name, planes = other.path.name, file.planes_in(other, frame.hdu)
        if role == Role.DOUBTFUL_MASK and not (planes and named_convention(other.hdus[planes[0].index].header)):
            advice = "Such masks often cover the sources. If it marks bad pixels, name it .flag. in place of mask"
            frame = frame.with_notice(f"{name} is not used. {advice}.")
        elif not planes:
            frame = frame.with_notice(f"{name} is left out, since none of its images matches this one.")
        else:
            frame = _with_plane(frame, role, other, planes[0].index, name, check)
            if name in frame.companions:
                frame = frame.with_notice(f"{name} is used as its {Role.MASK if role in _MASKS else role} plane.")
    return frame


def _with_plane(frame: Frame, role: Role, file: FitsFile, index: int, origin: str, check: MaskCheck) -> Frame:
    header, count = file.hdus[index].header, plane_count(file.hdus[index])
    if count not in (1, frame.planes):
        return frame.with_notice(f"{origin} is left out, since it has {count} planes.")
    planes = range(count) if frame.averaged else [frame.plane if count > 1 else 0]
    if role in _MASKS:
        for plane in planes:
            frame = with_mask(frame, file.values(index, plane), header, origin, check)
        return replace(frame, companions=tuple(dict.fromkeys(frame.companions)))
    if frame.variance is not None:
        return frame
    variances = reduce(
        np.add, (as_variance(linear_values(file.pixels(index, plane), header), role) for plane in planes)
    )
    if frame.averaged:
        variances /= count * COLOURS
    return with_variance(frame, variances, role, origin, check)
