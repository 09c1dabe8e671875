"""Opening a table or region file of any format, which is told from its content."""

import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from astropy.utils.data import get_readable_fileobj

from nova_engine.errors import NovaError
from nova_engine.io.fits_file import open_fits
from nova_engine.io.pictures import is_picture
from nova_engine.label_files.catalogs import read_fits_table, read_text_catalog, read_votable
from nova_engine.label_files.cells import InputTable, RowError, check_row_count
from nova_engine.label_files.columns import ColumnChoice
from nova_engine.label_files.text_table import LINES_ABOVE_HEADER, read_text_table
from nova_engine.label_files.workbook import read_workbook

LARGEST_FILE = 500_000_000
"""In bytes, after unpacking."""
_FITS, _ZIP, _OLD_EXCEL = b"SIMPLE  =", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_VOTABLE = re.compile(rb"(?s)\W*<.{0,4000}?\bVOTABLE\b|\W*<VOTABLE")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "latin_1"]
"""What Excel and editors write in Western locales. Among all encodings, a short table is often taken for another."""


def read_table(path: Path, choice: ColumnChoice) -> InputTable:
    """Read a file, which may be compressed. `choice` helps to find the header, or the table among several."""
    if not path.is_file():
        raise NovaError("there is no such file.")
    if path.stat().st_size > LARGEST_FILE or len(content := _unpacked(path, LARGEST_FILE + 1)) > LARGEST_FILE:
        raise NovaError(f"it is larger than the limit of {LARGEST_FILE // 10**6} MB.")
    if content.startswith(_OLD_EXCEL):
        raise NovaError("it is in Excel's old format. Save it as .xlsx or .csv.")
    if content.startswith(_FITS):
        return read_fits_table(content, choice)
    if content.startswith(_ZIP):
        return read_workbook(content, choice, LARGEST_FILE)
    if _VOTABLE.match(content):
        return read_votable(content, choice)
    check_row_count(max(content.count(b"\n"), content.count(b"\r")) - LINES_ABOVE_HEADER)
    text = _decoded(content).replace("\r\n", "\n").replace("\r", "\n")
    if ".reg" in path.name.lower()[-8:] or text.lstrip().startswith("# Region file"):
        from nova_engine.label_files.regions import read_regions

        return read_regions(text)
    catalog = read_text_catalog(text, choice)
    return read_text_table(text.split("\n"), choice) if catalog is None else catalog


def is_table(path: Path) -> bool:
    """Tell a file that may be a table from an image. A FITS file is a table if it holds no image."""
    if is_picture(path) or not path.is_file():
        return False
    with naming_file(path):
        start = _unpacked(path, len(_FITS))
    if start != _FITS and not path.name.lower().endswith(".fits.zip"):
        return True
    with open_fits(path) as file:
        return not file.listing


def check_holds_no_image(path: Path) -> None:
    """Refuse to write a table in the place of an image."""
    if path.is_file() and path.stat().st_size and not is_table(path):
        raise NovaError(f"{path} is an image, and would be replaced. Choose another name.")


@contextmanager
def naming_file(name: object) -> Iterator[None]:
    """Put a file's name before the message of any refusal in the block."""
    try:
        yield
    except NovaError as error:
        if not str(error).startswith(str(name)):
            error.args = (f"{name}{', ' if isinstance(error, RowError) else ': '}{error}",)
        raise


def _unpacked(path: Path, most: int) -> bytes:
    with path.open("rb") as stored:
        try:
            with get_readable_fileobj(stored, encoding="binary") as file:
                return file.read(most)
        except (EOFError, OSError, zlib.error, lzma.LZMAError, ModuleNotFoundError) as error:
            raise NovaError(f"it cannot be unpacked: {error}") from error


def _decoded(content: bytes) -> str:
    from charset_normalizer import from_bytes

    return str(from_bytes(content, cp_isolation=_ENCODINGS, threshold=100).best() or "").lstrip("\ufeff")
