"""From what a user gives as an image, a path or an array, to frames."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nova_engine.errors import NovaError
from nova_engine.io.companions import is_companion
from nova_engine.io.fits import read_fits
from nova_engine.io.frame import Frame, as_floats, check_size
from nova_engine.io.pictures import is_picture, read_picture

ImageSource = str | Path | Frame | NDArray[Any]
Hdu = int | str | None

_SUFFIXES = re.compile(r"(\.(fits|fit|fts|png|jpe?g|tiff?))?(\.(gz|bz2|fz|xz|zip))*$", re.IGNORECASE)
_IMAGE_FILE = re.compile(r"[^.].*\.((fits|fit|fts)(\.(gz|bz2|xz|zip))?|fz|png|jpe?g|tiff?)", re.IGNORECASE)
_NOVAS_OWN = re.compile(r".*\.(cat\.fits|sep\.fits|completeness\.png)")


def frame_name(path: Path) -> str:
    """The file's name without its image and compression suffixes."""
    return _SUFFIXES.sub("", path.name, count=1) or path.name


def image_files(paths: Iterable[str | Path]) -> list[Path]:
    """Each file as it is, and in place of a folder the images directly in it, less weights, masks and previews."""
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
    """One by one: the HDU of this number or name, or every sky image. `plane` counts a cube's planes from 0."""
    if not path.is_file():
        raise NovaError(f"{path}: there is no such file.")
    if is_picture(path):
        if hdu not in (None, 0, "0"):
            raise NovaError(f"{path}: a picture has no HDU {hdu}.")
        return iter([read_picture(path, plane)])
    return read_fits(path, hdu, plane)


def read_frame(path: Path, hdu: Hdu = None, plane: int | None = None) -> Frame:
    """The first of them."""
    return next(read_frames(path, hdu, plane))


def as_frames(image: ImageSource, hdu: Hdu = None, plane: int | None = None) -> Iterator[Frame]:
    """From a file, or from a 2-D array in which NaN or a mask marks the blank pixels. `plane` counts from 1."""
    if isinstance(image, Frame):
        return iter([image])
    if isinstance(image, str | Path):
        return read_frames(Path(image), hdu, None if plane is None else plane - 1)
    if not isinstance(image, np.ndarray):
        raise NovaError(f"An image is a path or a numpy array, and not a {type(image).__name__}.")
    if image.ndim != 2 or not image.size:
        raise NovaError(f"An image has two axes and some pixels, but this array's shape is {image.shape}.")
    if image.dtype.kind not in "biuf":
        raise NovaError(f"An image holds real numbers, and not {image.dtype}.")
    check_size(Path("The array"), *image.shape)
    return iter([Frame(Path(), 0, as_floats(image))])
