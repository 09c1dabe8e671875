"""Opening a FITS file, and telling its HDUs apart."""

import lzma
import math
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning
from numpy.typing import NDArray

from nova_engine.errors import NovaError
from nova_engine.io.frame import check_size

ROLES = {
    "error": re.compile(r"ERR|ERROR|SIGMA|UNCERT(AINTY)?"),
    "rms": re.compile(r"RMS|NOISE"),
    "variance": re.compile(r"VAR|VARIANCE|STAT"),
    "weight": re.compile(r"WHT|WEIGHTS?|WTMAP|IVAR|INVVAR"),
    "mask": re.compile(r"DQ|MASK|DQMASK|BPM|FLAGS?"),
    "other": re.compile(r"VAR_.*|APERTURE|AREA|CON|CTX|SAMP|TIME|D2IMARR|WCSDVARR|PSF|EXPMAP"),
}
"""What an image is, by its EXTNAME or PRODTYPE, if it is no image of the sky."""
_UNREADABLE = (OSError, EOFError, ValueError, TypeError, KeyError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what astropy raises on a damaged file into a refusal."""
    with warnings.catch_warnings():
        # Real headers break the standard in many harmless ways. What matters raises, or becomes a notice.
        warnings.simplefilter("ignore", AstropyWarning)
        warnings.filterwarnings("error", "File may have been truncated")
        try:
            yield
        except (*_UNREADABLE, fits.VerifyError, AstropyWarning) as error:
            cause = "it does not start with a FITS header" if "SIMPLE" in str(error) else str(error).rstrip(".")
            if "cannot reshape" in cause or "buffer is too small" in cause:
                cause = "it is truncated"
            raise NovaError(f"{path}: cannot be read as FITS: {cause}.") from error


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    with ExitStack() as stack:
        with reading(path):
            # Given an open file, astropy tells the compression by the content, whatever the suffix.
            hdus = stack.enter_context(fits.open(stack.enter_context(path.open("rb")), memmap=False))
        yield hdus


def image_hdus(hdus: fits.HDUList) -> list[int]:
    return [index for index, hdu in enumerate(hdus) if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)]


def role_of(hdus: fits.HDUList, index: int) -> str | None:
    names = hdus[index].name, card(hdus[index].header, "PRODTYPE") or card(hdus[0].header, "PRODTYPE")
    return next(
        (role for role, pattern in ROLES.items() for name in names if pattern.fullmatch(str(name).upper())), None
    )


def sky_hdus(hdus: fits.HDUList) -> list[int]:
    """The SCI extensions, or else every image with no other role."""
    skies = [index for index in image_hdus(hdus) if role_of(hdus, index) is None]
    return [index for index in skies if hdus[index].name == "SCI"] or skies


def card(header: fits.Header, name: str) -> Any:
    """None if the card is absent, or too broken to read."""
    try:
        return header.get(name)
    except fits.VerifyError:
        return None


def full_header(hdus: fits.HDUList, index: int) -> fits.Header:
    """An extension's cards, followed by those of the primary header."""
    header = hdus[index].header.copy()
    if index:
        header.extend(hdus[0].header, unique=True)
    return header


def plane_count(hdu: fits.ImageHDU) -> int:
    return math.prod(hdu.shape[:-2])


def read_plane(path: Path, hdu: fits.ImageHDU, plane: int) -> NDArray[Any]:
    check_size(path, *hdu.shape[-2:])
    if not 0 <= plane < plane_count(hdu):
        raise NovaError(f"{path}: there is no plane {plane + 1}, but only {plane_count(hdu)}.")
    if plane_count(hdu) > 1:
        return hdu.section[tuple(map(int, np.unravel_index(plane, hdu.shape[:-2])))]
    pixels = hdu.data.reshape(hdu.shape[-2:])
    del hdu.data  # Or the open file would hold on to every chip of a mosaic.
    if pixels.dtype.isnative or not pixels.flags.writeable:
        return pixels
    return pixels.byteswap(inplace=True).view(pixels.dtype.newbyteorder())  # A copy would double the memory.
