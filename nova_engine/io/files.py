"""From what a user gives as an image, which may be a path, an array or one of astropy's objects, to frames."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.io import fits

from nova_engine.errors import NovaError
from nova_engine.io.colours import COLOURS
from nova_engine.io.companions import FITS_SUFFIX, PACKED_SUFFIX, is_companion
from nova_engine.io.fits import NO_SKY_POSITIONS, Hdu, read_fits, with_header_wcs
from nova_engine.io.fits_file import FitsFile, open_fits
from nova_engine.io.frame import IN_MEMORY, Frame, refusal
from nova_engine.io.given_wcs import GivenWcs, with_wcs_cards
from nova_engine.io.hdus import planes_first
from nova_engine.io.in_memory import InMemory, as_hdus
from nova_engine.io.pictures import is_picture, read_picture

__all__ = ["GivenWcs", "Hdu", "ImageSource", "as_frames", "frame_name", "image_files", "read_frame", "read_frames"]

type ImageSource = str | Path | InMemory

_PICTURE_SUFFIX = r"\.(png|jpe?g|tiff?)"
_SUFFIXES = re.compile(rf"({FITS_SUFFIX}|{_PICTURE_SUFFIX})?({PACKED_SUFFIX})*$", re.IGNORECASE)
_IMAGE_FILE = re.compile(rf"[^.].*({FITS_SUFFIX}({PACKED_SUFFIX})?|\.fz|{_PICTURE_SUFFIX})", re.IGNORECASE)
_NOVAS_OWN = re.compile(r".*\.((cat|sep|model|residual|sky)\.fits|(completeness|match)\.png)")


def frame_name(path: Path) -> str:
    """Return a file's name without its image and compression suffixes."""
    return _SUFFIXES.sub("", path.name, count=1) or path.name


def image_files(paths: Iterable[str | Path]) -> list[Path]:
    """List the files, with each folder replaced by the images directly in it, less weights, masks and previews."""
    files = []
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
            continue
        inside = [file for file in sorted(path.iterdir()) if _IMAGE_FILE.fullmatch(file.name) and file.is_file()]
        inside = [file for file in inside if not _NOVAS_OWN.fullmatch(file.name) and not is_companion(file)]
        previewed = {frame_name(file) for file in inside if not is_picture(file)}
        inside = [file for file in inside if not (is_picture(file) and frame_name(file) in previewed)]
        if not inside:
            raise NovaError(f"{path}: there is no FITS, PNG, JPEG or TIFF file in this folder.")
        files += inside
    return files


def read_frames(path: Path, hdu: Hdu = None, plane: int | None = None) -> Iterator[Frame]:
    """Read the HDU of this number or name, or else every sky image, one by one. `plane` counts from 0."""
    if not path.is_file():
        raise NovaError(f"{path}: there is no such file.")
    if is_picture(path):
        if hdu not in (None, 0, "0"):
            raise NovaError(f"{path}: a picture has no HDU {hdu}.")
        return iter([read_picture(path, plane)])
    return _fits_frames(path, hdu, plane)


def read_frame(path: Path, hdu: Hdu = None, plane: int | None = None) -> Frame:
    """Read the first of the frames that `read_frames` gives."""
    return next(read_frames(path, hdu, plane))


def as_frames(
    image: ImageSource, hdu: Hdu = None, plane: int | None = None, wcs: GivenWcs | None = None
) -> Iterator[Frame]:
    """Read the sky images of a file or of an object in memory, one by one.

    Parameters
    ----------
    image
        A path, an array, a CCDData, an NDData, an image HDU or an HDUList. NaN or a mask marks blank pixels.
    hdu
        The number or name of one HDU. By default, every sky image is read.
    plane
        One plane of a cube, counted from 1.
    wcs
        A WCS, or a header that holds one, to use in place of the image's own.

    Returns
    -------
    iterator of Frame
        An object in memory gives the same frames as a FITS file of it would.
    """
    index = None if plane is None else plane - 1
    if isinstance(image, Frame | str | Path):
        frames = iter([image]) if isinstance(image, Frame) else read_frames(Path(image), hdu, index)
        return frames if wcs is None else (_with_wcs(frame, wcs) for frame in frames)
    if (
        isinstance(image, np.ndarray)
        and image.ndim > 2
        and plane is None
        and planes_first(image.shape)[:-2] != (COLOURS,)
    ):
        raise NovaError(f"An image has two axes, but this array's shape is {image.shape}. Choose a plane.")
    return read_fits(FitsFile(IN_MEMORY, as_hdus(image, wcs)), hdu, index)


def _fits_frames(path: Path, hdu: Hdu, plane: int | None) -> Iterator[Frame]:
    with open_fits(path) as file:
        yield from read_fits(file, hdu, plane)


def _with_wcs(frame: Frame, wcs: GivenWcs) -> Frame:
    """Give a file's frame the WCS that an array of its shape would get."""
    if frame.chips > 1:
        raise refusal(frame.path, f"wcs= is for one image, and it holds {frame.chips}. Choose one with hdu=.")
    header, tables = with_wcs_cards(frame.header, wcs, frame.pixels.shape)
    notices = tuple(notice for notice in frame.notices if NO_SKY_POSITIONS not in notice)
    return with_header_wcs(replace(frame, header=header, wcs=None, notices=notices), fits.HDUList(tables))
