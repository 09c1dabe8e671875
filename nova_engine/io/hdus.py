"""Opening a FITS file, and reading the cards and pixels of its HDUs."""

import io
import math
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from astropy.io import fits
from astropy.utils.data import get_readable_fileobj
from astropy.utils.exceptions import AstropyWarning
from numpy.typing import NDArray

from nova_engine.errors import NovaError
from nova_engine.io.frame import check_plane, check_size, refusal

_FITS_START, _EXTENSION_START, _ZIP_START = b"SIMPLE", b"XTENSION", b"PK\x03\x04"
_BLOCK = 2880
_FIRST_BYTES = 400 * _BLOCK
"""This much of a file holds the header of its first image."""


@contextmanager
def reading(path: Path, kind: str = "FITS") -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a refusal that names the file."""
    with warnings.catch_warnings():
        # Real headers break the standard in many harmless ways. What matters raises, or becomes a notice.
        warnings.simplefilter("ignore", AstropyWarning)
        try:
            yield
        except NovaError:
            raise
        except MemoryError as error:
            raise refusal(path, "there is not enough memory to read it.") from error
        except Exception as error:  # The decoders raise errors of a dozen unrelated types, some of them private.
            cause = str(error.__cause__ or error).strip().rstrip(".") or type(error).__name__
            if "SIMPLE" in cause:
                cause = "it does not start with a FITS header"
            elif isinstance(error, EOFError) or "cannot reshape" in cause or "buffer is too small" in cause:
                cause = "it is truncated"
            raise refusal(path, f"cannot be read as {kind}: {cause}.") from error


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, undoing any compression of the whole file, which is told by the content.

    Unpacking it once checks its CRC, and lets the HDUs be read in any order without starting again from the top.
    """
    with ExitStack() as stack:
        with reading(path):
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            if not _starts_with(file, _FITS_START):
                stream = stack.enter_context(_decompressing(file))
                _check_first_image(path, start := stream.read(_FIRST_BYTES))
                file = stack.enter_context(tempfile.TemporaryFile())
                file.write(start)
                shutil.copyfileobj(stream, file, _FIRST_BYTES)
                file.flush()
                # astropy would take a file that is open for writing for one to be updated.
                file = stack.enter_context(open(file.fileno(), "rb", closefd=False))
                file.seek(0)
        yield file


@contextmanager
def _decompressing(file: IO[bytes]) -> Iterator[IO[bytes]]:
    if _starts_with(file, _ZIP_START):
        with zipfile.ZipFile(file) as archive:
            if len(names := archive.namelist()) != 1:
                raise ValueError(f"the zip archive holds {len(names)} files, and not one")
            with archive.open(names[0]) as stream:
                yield stream
    else:
        with get_readable_fileobj(file, encoding="binary") as stream:
            yield stream


def _starts_with(file: IO[bytes], start: bytes) -> bool:
    found = file.read(len(start))
    file.seek(0)
    return found == start


def _check_first_image(path: Path, start: bytes) -> None:
    """Refuse what is no FITS file, or is too large, before the time is spent to unpack it."""
    with fits.open(io.BytesIO(start)) as hdus, suppress(OSError):
        for index in image_hdus(hdus)[:1]:
            check_size(path, *hdus[index].shape[-2:])


def open_hdus(path: Path, file: IO[bytes]) -> fits.HDUList:
    """Read the headers of all the HDUs, and refuse a file that ends before its last HDU does."""
    with reading(path):
        hdus = fits.open(file, memmap=False, lazy_load_hdus=False)
        last = hdus[-1].fileinfo()
        end = last["datLoc"] + last["datSpan"]
        # Many capture programs leave out the padding of the last block, which does no harm.
        is_whole = file.seek(0, io.SEEK_END) > end - _BLOCK
        file.seek(end)
        if not is_whole or ((rest := file.read(len(_EXTENSION_START))) and _EXTENSION_START.startswith(rest)):
            raise refusal(path, "cannot be read as FITS: it is truncated, or one of its headers is damaged.")
    return hdus


def image_hdus(hdus: fits.HDUList) -> list[int]:
    """Return the numbers of the HDUs that hold an image or a cube."""
    return [index for index, hdu in enumerate(hdus) if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)]


def card(header: fits.Header, name: str) -> Any:
    """Return a card's value, or None if the card is absent or too broken to read."""
    try:
        return header.get(name)
    except fits.VerifyError:
        return None


def text_card(header: fits.Header, name: str) -> str:
    """Return a card's text in capitals, or an empty string if it holds none."""
    return value.strip().upper() if isinstance(value := card(header, name), str) else ""


def number_card(header: fits.Header, name: str) -> float | None:
    """Return a card's value if it is a finite number, or else None."""
    value = card(header, name)
    return value if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value) else None


def plane_count(hdu: fits.ImageHDU) -> int:
    """Return how many planes a cube has, or 1 for an image."""
    return math.prod(hdu.shape[:-2])


def read_plane(path: Path, hdu: fits.ImageHDU, plane: int, is_ours: bool) -> NDArray[Any]:
    """Read one plane, counted from 0, with BSCALE and BZERO applied.

    `is_ours` says that Nova opened the file. Otherwise the HDU is the caller's, whose changes to it count.
    """
    check_size(path, *hdu.shape[-2:])
    check_plane(path, plane, plane_count(hdu))
    where = tuple(map(int, np.unravel_index(plane, hdu.shape[:-2]))) if len(hdu.shape) > 2 else ...
    with reading(path):
        if not is_ours:
            return np.asarray(hdu.data[where])
        pixels = hdu.section[where].reshape(hdu.shape[-2:])
    if pixels.dtype.isnative or not pixels.flags.writeable:
        return pixels
    return pixels.byteswap(inplace=True).view(pixels.dtype.newbyteorder())  # A copy would double the memory.
