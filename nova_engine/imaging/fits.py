"""Reading one sky image from a FITS file."""

import hashlib
import re
import warnings
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from astropy.wcs import WCS
from numpy.typing import NDArray

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats
from nova_engine.imaging.wcs import celestial_wcs
from nova_engine.progress import Notify

LARGEST_FRAME = 20_000**2
"""In pixels."""
_SUFFIXES = re.compile(r"(\.(fits|fit|fts))?(\.(gz|bz2|fz|xz|zip))*$", re.IGNORECASE)
_NOT_SKY = re.compile(r"ERR|DQ|WHT|WEIGHT|MASK|VAR.*|APERTURE|AREA|CON|CTX|SAMP|TIME|D2IMARR|WCSDVARR")


@dataclass(frozen=True, eq=False)
class Frame:
    """Pixels indexed [y, x]. `notices` tell the user what was chosen or left out on the way."""

    path: Path
    hdu: int
    pixels: Floats
    wcs: WCS | None
    notices: tuple[str, ...] = ()

    @cached_property
    def checksum(self) -> str:
        """SHA-256 of the pixel values, which an edit of the header leaves as it is."""
        return hashlib.sha256(self.pixels.data).hexdigest()

    def told(self, notify: Notify) -> Self:
        """The frame, once its notices have been passed on."""
        for notice in self.notices:
            notify(notice)
        return self


ImageSource = str | Path | Frame | NDArray[Any]


def as_frame(image: ImageSource, hdu: int | str | None = None) -> Frame:
    """A frame from a FITS file, or from a 2-D array in which NaN or a mask marks the blank pixels."""
    if isinstance(image, Frame):
        return image
    if isinstance(image, str | Path):
        return read_frame(Path(image), hdu)
    if not isinstance(image, np.ndarray):
        raise NovaError(f"An image is a path or a numpy array, and not a {type(image).__name__}.")
    if image.ndim != 2 or not image.size:
        raise NovaError(f"An image has two axes and some pixels, but this array's shape is {image.shape}.")
    return Frame(Path(), 0, _as_floats(image), None)


def frame_name(path: Path) -> str:
    """The file's name without its FITS and compression suffixes."""
    return _SUFFIXES.sub("", path.name, count=1) or path.name


def read_frame(path: Path, hdu: int | str | None = None) -> Frame:
    """Read an HDU, by number or name. The default is the first SCI extension, or else the first sky image."""
    if not path.is_file():
        raise NovaError(f"{path}: there is no such file.")
    with warnings.catch_warnings():
        # Real headers break the standard in many harmless ways. What matters raises, or becomes a notice.
        warnings.simplefilter("ignore", AstropyWarning)
        warnings.filterwarnings("error", "File may have been truncated")
        try:
            with fits.open(path, memmap=False) as hdus:
                return _read(path, hdus, hdu)
        except (OSError, EOFError, ValueError, TypeError, zlib.error, fits.VerifyError, AstropyWarning) as error:
            cause = "it does not start with a FITS header" if "SIMPLE" in str(error) else str(error).rstrip(".")
            raise NovaError(f"{path}: cannot be read as FITS: {cause}.") from error


def _read(path: Path, hdus: fits.HDUList, wanted: int | str | None) -> Frame:
    images = [index for index, hdu in enumerate(hdus) if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)]
    notices = []
    if wanted is None:
        skies = [index for index in images if not _NOT_SKY.fullmatch(hdus[index].name)]
        skies = [index for index in skies if hdus[index].name == "SCI"] or skies
        if not skies:
            raise NovaError(f"{path}: holds no sky image.")
        index = skies[0]
        if len(skies) > 1:
            notices.append(f"{path.name} holds {len(skies)} images; HDU {index} is used.")
    else:
        named = [index for index in images if str(wanted).upper() in (str(index), hdus[index].name.upper())]
        if not named:
            listed = ", ".join(f"{index} {hdus[index].name}".strip() for index in images) or "none"
            raise NovaError(f"{path}: HDU {wanted} is not an image. Its images: {listed}.")
        index = named[0]
    *_, height, width = shape = hdus[index].shape
    if np.prod(shape, dtype=float) > LARGEST_FRAME:
        raise NovaError(f"{path}: HDU {index} is larger than the limit of {LARGEST_FRAME:,} pixels.")
    planes = hdus[index].data.reshape(-1, height, width)
    if len(planes) > 1:
        notices.append(f"{path.name} is a cube of {len(planes)} planes; the first is used.")
    try:
        wcs = celestial_wcs(hdus, index)
    except NovaError as error:
        wcs = None
        notices.append(f"{path.name} gets no sky positions, since its WCS cannot be used: {error}")
    return Frame(path, index, _as_floats(planes[0]), wcs, tuple(notices))


def _as_floats(pixels: NDArray[Any]) -> Floats:
    """A native, contiguous copy, in single precision unless that would lose digits."""
    precision = np.result_type(pixels.dtype.newbyteorder("="), np.float32)
    return np.asarray(np.ma.filled(pixels.astype(precision, order="C"), np.nan))
