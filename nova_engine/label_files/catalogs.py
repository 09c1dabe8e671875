"""Reading the table formats that describe their own columns: FITS, VOTable, ECSV, IPAC, CDS, DAOPHOT and SExtractor."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import ascii, fits, votable
from astropy.table import Column, Table, vstack
from astropy.units import Quantity

from nova_engine.errors import NovaError
from nova_engine.label_files.cells import InputTable, check_row_count
from nova_engine.label_files.columns import ColumnChoice

SEXTRACTOR = "SExtractor"
"""The value of the ORIGIN card in a table that SExtractor wrote."""
_TEXT_SIGNATURES = {
    "ecsv": r"# %ECSV",
    "sextractor": r"#\s+1\s+[A-Z_]+[^\n]*\n#\s+\d+\s+[A-Z_]+",
    "daophot": r"#[KN] ",
    "ipac": r"\\[\w ]|\s*(\|[^\n]*\| *\n){1,4}[^|\n]*\d[^|\n]*(\n|$)",  # Its header has bars, and its rows have none.
    "cds": r"(?s).*?\nByte-by-byte Description",
}
_SIGNATURE_LENGTH = 200_000
"""The format is told from this many characters, since a journal's table may begin with a long description."""
_POSITION_UCDS = {"RA": ("pos.eq.ra;meta.main", "pos_eq_ra_main"), "DEC": ("pos.eq.dec;meta.main", "pos_eq_dec_main")}


def read_text_catalog(text: str, choice: ColumnChoice) -> InputTable | None:
    """Read text that is in one of these formats, or return None if it is in none."""
    start = text[:_SIGNATURE_LENGTH]
    if (format := next((name for name, mark in _TEXT_SIGNATURES.items() if re.match(mark, start)), None)) is None:
        return None
    # Gaia's ECSV files write "null" for a missing value.
    options = {"fill_values": [("", "0"), ("null", "0")]} if format == "ecsv" else {}
    with _reading():
        table = ascii.read(text.rstrip("\n").split("\n"), format=format, guess=False, **options)
    if format == "sextractor":
        table.meta["ORIGIN"] = SEXTRACTOR
    if format == "daophot" and not choice.names and "XCENTER" in table.colnames:
        # IRAF counts from 1, where photutils's columns of the same name count from 0.
        table.rename_columns(["XCENTER", "YCENTER"], ["X_IMAGE", "Y_IMAGE"])
    return as_input(table)


def read_votable(content: bytes, choice: ColumnChoice) -> InputTable:
    """Read the table of a VOTable document that holds positions."""
    check_row_count(content.count(b"<TR>"))
    if re.search(rb"<(\w+:)?STREAM[^>]*\shref", content):  # astropy would fetch it.
        raise NovaError("its rows are in another file, to which it only links. Import that file.")
    with _reading():
        document = votable.parse(BytesIO(content), verify="ignore", unit_format="vounit")
        tables = [table.to_table(use_names_over_ids=True) for table in document.iter_tables()]
    fk4_systems = {system.ID for system in document.iter_coosys() if system.system == "eq_FK4"}
    in_fk4 = {field.name for field in document.iter_fields_and_params() if field.ref in fk4_systems}
    for table in tables:
        ra_columns = {name for name in table.colnames if name.upper() == "RA"}
        for name, ucds in _POSITION_UCDS.items() if not choice.pairs_among(table.colnames) else ():
            if marked := [column for column in table.itercols() if str(column.meta.get("ucd")).lower() in ucds]:
                table[name] = marked[0].copy()
                ra_columns.add(marked[0].name)
        if ra_columns & in_fk4:
            table.meta["RADESYS"] = "FK4"
    table = _only(tables, choice)
    table.meta |= {info.name: info.value for info in document.iter_info()}
    if any(resource.ID in (SEXTRACTOR, "Source Extractor") for resource in document.resources):
        table.meta["ORIGIN"] = SEXTRACTOR
    return as_input(table)


def read_fits_table(content: bytes, choice: ColumnChoice) -> InputTable:
    """Read the table of a FITS file that holds positions. SExtractor's tables for a mosaic's chips become one."""
    with _reading(), fits.open(BytesIO(content)) as hdus:
        found = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU) and hdu.name != "LDAC_IMHEAD"]
        check_row_count(sum(hdu.header["NAXIS2"] for hdu in found))
        tables = list(map(_fits_table, found))
        cards = {key: hdus[0].header[key] for key in hdus[0].header if key not in ("", "COMMENT", "HISTORY")}
        if found and all(hdu.name in ("LDAC_OBJECTS", "OBJECTS") for hdu in found) and "CREATOR" not in cards:
            for number, chip in enumerate(tables if len(tables) > 1 else [], 1):
                chip["EXT_NUMBER"] = np.full(len(chip), number)
            tables, cards["ORIGIN"] = [vstack(tables, metadata_conflicts="silent")], SEXTRACTOR
    table = _only(tables, choice)
    table.meta = cards | dict(table.meta)
    return as_input(table)


def as_input(table: Table) -> InputTable:
    """Turn the objects that an astropy table may hold into plain columns."""
    check_row_count(len(table))
    columns: dict[str, Column] = {}
    for name, column in table.columns.items():
        if isinstance(column, SkyCoord):
            columns |= {f"{name}.ra": Column(column.icrs.ra), f"{name}.dec": Column(column.icrs.dec)}
        elif isinstance(column, Column | Quantity):
            columns[name] = Column(column) if isinstance(column, Quantity) else column
    plain = InputTable(Table(columns, meta=table.meta, copy=False))
    # A journal's machine-readable table gives each part of a sexagesimal position its own column.
    if {"RAh", "RAm", "DE-", "DEd", "DEm"} <= set(columns) and not plain.find("RA", "DEC"):
        ra, dec = (
            zip(*(plain.texts(name) for name in names if name in columns), strict=True)
            for names in (("RAh", "RAm", "RAs"), ("DE-", "DEd", "DEm", "DEs"))
        )
        plain.data["RA"] = [" ".join(parts) for parts in ra]
        plain.data["DEC"] = [sign + " ".join(parts) for sign, *parts in dec]
    return plain


def _fits_table(hdu: fits.BinTableHDU | fits.TableHDU) -> Table:
    if isinstance(hdu, fits.BinTableHDU):
        return Table.read(hdu, character_as_bytes=False, unit_parse_strict="silent")
    # Table.read fails on the textual TNULL cards of an ASCII table, which is what VizieR serves.
    columns = [Column(hdu.data[each.name], each.name, unit=each.unit or None) for each in hdu.columns]
    return Table(columns, meta=dict(hdu.header))


def _only(tables: list[Table], choice: ColumnChoice) -> Table:
    """Return the one table with positions, or else the longest, whose columns the user can then name."""
    if not tables:
        raise NovaError("it holds no table.")
    placed = [table for table in tables if len(table) and choice.pairs_among(table.colnames)]
    if len(placed) > 1:
        raise NovaError(f"it holds {len(placed)} tables of positions. Save each as a file of its own.")
    return placed[0] if placed else max(tables, key=len)


@contextmanager
def _reading() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About units and cards that are of no use here.
        warnings.filterwarnings("error", "File may have been truncated")
        try:
            yield
        except (ValueError, OSError, TypeError, LookupError, fits.VerifyError, Warning) as error:
            raise NovaError(f"its table cannot be read: {str(error).strip().splitlines()[0]}") from error
