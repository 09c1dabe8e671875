"""Opening a FITS file, and reading the cards and pixels of its HDUs."""

import io
import math
import re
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
from nova_engine.io.colours import COLOURS
from nova_engine.io.frame import IN_MEMORY, check_plane, check_size, refusal

_FITS_START, _EXTENSION_START, _ZIP_START = b"SIMPLE", b"XTENSION", b"PK\x03\x04"
_CARD, _BLOCK, _MOST_AXES = 80, 2880, 999
_SIZE_CARD = re.compile(r"Z?NAXIS\d*|[PG]COUNT|TFIELDS")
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
            if isinstance(error, EOFError) or "missing END" in cause:
                cause = "it is truncated"
            elif not isinstance(error, OSError) and path.name:
                cause = f"it is damaged ({cause})"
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
                if not (start := stream.read(_FIRST_BYTES)).startswith(_FITS_START):
                    cause = "it does not start with a FITS header" if start else "it is empty"
                    raise refusal(path, f"cannot be read as FITS: {cause}.")
                _check_first_image(path, start)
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
    """Refuse a file whose first image is too large, before the time is spent to unpack it."""
    with suppress(EOFError, OSError, ValueError):  # The start may end in the middle of a header.
        for header in _headers(io.BytesIO(start)):
            _check_image_size(path, header)


def open_hdus(path: Path, file: IO[bytes]) -> fits.HDUList:
    """Read the headers of all the HDUs. A file that has lost some of them is refused, which astropy does not do."""
    with reading(path):
        size, count = file.seek(0, io.SEEK_END), 0
        for header in _headers(file):
            count += 1
            # Many capture programs leave out the padding of the last block, which does no harm.
            if file.tell() + header.data_size > size:
                _check_image_size(path, header)
                raise EOFError
        file.seek(0)
        hdus = fits.open(file, memmap=False, lazy_load_hdus=False)
        if len(hdus) < count:
            raise ValueError(f"the header of HDU {len(hdus)} is not valid")
    return hdus


def _headers(file: IO[bytes]) -> Iterator[fits.Header]:
    """Yield each header, with the file at the start of its data. On impossible sizes, astropy would never return."""
    start = file.seek(0)
    # Some files end in bytes that are no HDU.
    while (first := file.read(2 * _CARD)) and (b"BITPIX" in first or _EXTENSION_START.startswith(first[:8])):
        file.seek(start)
        header = fits.Header.fromfile(file, padding=False)
        file.seek(-file.tell() % _BLOCK, io.SEEK_CUR)
        for key in filter(_SIZE_CARD.fullmatch, header):
            if (
                type(value := card(header, key)) is not int
                or value < 0
                or (key.endswith(("NAXIS", "TFIELDS")) and value > _MOST_AXES)
            ):
                raise ValueError(f"its {key} card is not valid")
        start = file.tell() + header.data_size_padded
        yield header
        file.seek(start)


def _check_image_size(path: Path, header: fits.Header) -> None:
    prefix = "Z" if card(header, "ZIMAGE") else ""
    if prefix or "TABLE" not in text_card(header, "XTENSION"):
        check_size(path, header.get(f"{prefix}NAXIS2", 0), header.get(f"{prefix}NAXIS1", 0))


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


def planes_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return a shape that ends in the height and the width. Picture libraries put the three colours last."""
    has_colours_last = len(shape) == 3 and shape[-1] == COLOURS < min(shape[:2])
    return (COLOURS, *shape[:2]) if has_colours_last else shape


def plane_count(hdu: fits.ImageHDU) -> int:
    """Return how many planes a cube has, or 1 for an image."""
    return math.prod(planes_first(hdu.shape)[:-2])


def read_plane(path: Path, hdu: fits.ImageHDU, plane: int) -> NDArray[Any]:
    """Read one plane, counted from 0, with BSCALE and BZERO applied."""
    shape = planes_first(hdu.shape)
    check_size(path, *shape[-2:])
    check_plane(path, plane, plane_count(hdu))
    with reading(path):
        # The caller may have changed an HDU in memory. A section of a file leaves no copy behind in the HDU.
        stored = hdu.data if path == IN_MEMORY else hdu.section
        if shape != hdu.shape:
            return stored[...][..., plane]
        pixels = stored[tuple(map(int, np.unravel_index(plane, shape[:-2]))) if len(shape) > 2 else ...].reshape(
            shape[-2:]
        )
    if path == IN_MEMORY or pixels.dtype.isnative or not pixels.flags.writeable:
        return pixels
    return pixels.byteswap(inplace=True).view(pixels.dtype.newbyteorder())  # A copy would double the memory.
