"""Reading the sky images of a FITS file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from astropy.io import fits

from nova_engine.errors import NovaError
from nova_engine.io.companions import is_companion, with_companions
from nova_engine.io.frame import Frame, as_floats
from nova_engine.io.hdus import full_header, image_hdus, open_fits, plane_count, read_plane, reading, sky_hdus
from nova_engine.io.wcs import celestial_wcs


def read_fits(path: Path, wanted: int | str | None, plane: int | None) -> Iterator[Frame]:
    with open_fits(path) as hdus:
        with reading(path):
            chosen = _choose(path, hdus, wanted)
            listing = tuple((index, hdus[index].name) for index in image_hdus(hdus))
        for index in chosen:
            with reading(path):
                frame = _read(path, hdus, index, plane)
            if len(chosen) > 1 and index == chosen[0]:
                listed = f"{path.name} holds {len(chosen)} images: HDUs {', '.join(map(str, chosen))}."
                frame = replace(frame, notices=(listed, *frame.notices))
            yield replace(frame, hdus=listing, chips=len(chosen))


def _choose(path: Path, hdus: fits.HDUList, wanted: int | str | None) -> list[int]:
    if wanted is None:
        if is_companion(path):
            raise NovaError(f"{path}: holds no sky image, but the weights or flags of the image beside it.")
        if not (skies := sky_hdus(hdus)):
            raise NovaError(f"{path}: holds no sky image.")
        return skies
    images = image_hdus(hdus)
    named = [index for index in images if str(wanted).upper() in (str(index), hdus[index].name.upper())]
    if not named:
        listed = ", ".join(f"{index} {hdus[index].name}".strip() for index in images) or "none"
        raise NovaError(f"{path}: HDU {wanted} is not an image. Its images: {listed}.")
    return named[:1]


def _read(path: Path, hdus: fits.HDUList, index: int, plane: int | None) -> Frame:
    notices, planes = [], plane_count(hdus[index])
    if planes > 1 and plane is None:
        notices.append(f"{path.name} is a cube of {planes} planes; the first is used.")
    pixels = as_floats(read_plane(path, hdus[index], plane or 0))
    try:
        wcs = celestial_wcs(hdus, index)
    except NovaError as error:
        wcs = None
        notices.append(f"{path.name} gets no sky positions, since its WCS cannot be used: {error}")
    frame = Frame(path, index, pixels, wcs, tuple(notices), plane or 0, planes, full_header(hdus, index))
    return with_companions(frame, hdus)
