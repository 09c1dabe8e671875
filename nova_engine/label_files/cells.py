"""A table that a user has given, whose cells are read as text, numbers or angles, with errors that name the line."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

import numpy as np
from astropy.coordinates import Angle
from astropy.table import Table

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats
from nova_engine.label_files.columns import column_key

MOST_ROWS = 2_000_000
"""Importing this many rows takes a minute or two."""
_NO_VALUE = frozenset({"", "-", "--", "---", "na", "n/a", "#n/a", "null", "none", "indef"})
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}", "--  ")
_LARGEST_GROUPED = 30_000
"""No pixel position is larger, so a mark that would give a larger number is a decimal mark."""
_THREE_DIGITS_AFTER = re.compile(r"[-+]?([1-9]\d{0,2})[.,](\d{3})")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<group>[., '’])\d{3}((?P=group)\d{3})*(?!(?P=group))([.,]\d+)?")  # noqa: RUF001
_SEXAGESIMAL = re.compile(r"\d[:hdm° ]")
_DEGREES_PER = dict.fromkeys(["h", "hr", "hour", "hours", "hourangle"], 15.0)
_DEGREES_PER |= dict.fromkeys(["rad", "radian", "radians"], 180 / np.pi)
_DEGREES_PER |= {"arcmin": 1 / 60, "arcsec": 1 / 3600, "mas": 1 / 3_600_000}


def check_row_count(count: int) -> None:
    """Refuse a table with too many rows."""
    if count > MOST_ROWS:
        raise NovaError(f"it has more rows than the limit of {MOST_ROWS:,}.")


class RowError(NovaError):
    """One row of a table is wrong. The message begins with the row's place in its file."""


@dataclass(frozen=True, eq=False)
class InputTable:
    """The columns of a file of any format. Those of a text file or a workbook hold text."""

    data: Table
    kind: str = "catalogue"
    """`catalogue` for what a program or an archive wrote, `regions`, or `list` for what a person may have typed."""
    lines: Sequence[int] | None = None
    """The line of each row in a text file."""
    units: dict[str, str] = field(default_factory=dict)
    """From a row of units under the header."""
    separator: str = ""
    notices: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.data)

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self.data.colnames)

    @property
    def meta(self) -> dict[str, Any]:
        """The cards of the file's header."""
        return self.data.meta

    def find(self, *names: str) -> str | None:
        """Return the table's own spelling of the first of these columns that it has, in any letter case."""
        for name in names:
            found = [own for own in self.names if column_key(own) == column_key(name)]
            # A catalogue's column in capitals gives way to one that the user has added, and B to b.
            if len(found) == 2 and name in found and name.upper() in found and name != name.upper():
                return name
            if len(found) > 1:
                raise NovaError(f"there are two columns named {name}. Remove or rename one.")
            if found:
                return found[0]
        return None

    def unit(self, name: str) -> str:
        """Return a column's unit in lower case, or an empty text."""
        return (self.units.get(name) or str(self.data[name].unit or "")).strip("\"'[]() ").lower()

    def error(self, row: int, message: object) -> RowError:
        """Return an error that names the place of a row, which counts from 0."""
        return RowError(f"row {row + 1}: {message}" if self.lines is None else f"line {self.lines[row]}: {message}")

    def texts(self, name: str) -> list[str]:
        """Return a column as text, which is empty where a cell has no value."""
        cells = np.ma.asarray(self.data[name])
        values = (cells.astype(str) if cells.dtype.kind == "S" else cells).tolist()
        return ["" if value is None else str(value).strip() for value in values]

    def numbers(self, name: str, pixel_columns: Sequence[str] = ()) -> Floats:
        """Return a column as numbers, with NaN where a cell has no value.

        A comma may be the decimal mark. In a pixel position it may also separate thousands, as may a point, and the
        other cells of the `pixel_columns` tell which.
        """
        cells = np.ma.asarray(self.data[name])
        if cells.dtype.kind in "biuf":
            # Of a column of vectors, such as the corners of a CIAO region, the first value counts.
            values = np.ma.filled(cells.astype(float), np.nan)
            return values.reshape(len(values), math.prod(values.shape[1:]))[:, 0]
        texts = self.texts(name)
        marks = {",", "."}
        if pixel_columns:
            # Spreadsheets separate columns with semicolons where the comma is the decimal mark.
            usual = {"," if self.separator == ";" else "."}
            marks = _decimal_marks([text for other in pixel_columns for text in self.texts(other)]) or usual
        values = np.empty(len(texts))
        for row, text in enumerate(texts):
            try:
                values[row] = _number(text, marks)
            except ValueError:
                raise self.error(row, f"{name} '{text}' is not a number.") from None
            except NovaError as error:
                raise self.error(row, f"{name} {error}") from None
        return values

    def degrees(self, name: str, unit: str = "", right_ascension: bool = False) -> Floats:
        """Return a column of angles in degrees. A right ascension in several parts is in hours, unless marked."""
        unit = unit or self.unit(name)
        scale = _DEGREES_PER.get(unit, 1.0)
        if self.data[name].dtype.kind in "iuf":
            return self.numbers(name) * scale
        in_hours = right_ascension and unit not in ("d:m:s", "dms")
        values = np.empty(len(self))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Rounding writes 60 seconds, which astropy reads correctly.
            for row, text in enumerate(self.texts(name)):
                plain = _plain(text).replace(",", ".")
                try:
                    if _SEXAGESIMAL.search(plain):
                        values[row] = Angle(plain, "hourangle" if in_hours and "°" not in plain else "deg").deg
                    else:
                        values[row] = _number(plain, {"."}) * scale
                except ValueError:
                    raise self.error(row, f"{name} '{text}' is no position on the sky.") from None
        return values


def _plain(text: str) -> str:
    """Undo a word processor's minus signs and spaces, and the apostrophe that keeps a spreadsheet's cell as text."""
    return (text if text.isascii() else text.translate(_TYPOGRAPHY)).lstrip("'")


def _decimal_marks(texts: list[str]) -> set[str]:
    """Return the marks, comma or point, that some cell shows to be decimal."""
    marks = set()
    for mark, other in (",.", ".,"):
        marked = (text for text in texts if text.rfind(mark) > text.rfind(other))
        if any(_grouped_value(text) is None for text in marked):
            marks.add(mark)
    return marks


def _grouped_value(text: str) -> int | None:
    """Return the whole number that a text such as 1,040 is if its mark separates thousands, or None if it cannot."""
    parts = _THREE_DIGITS_AFTER.fullmatch(text)
    return whole if parts and (whole := int(parts[1] + parts[2])) <= _LARGEST_GROUPED else None


def _number(text: str, decimal_marks: set[str]) -> float:
    if "." in decimal_marks and "_" not in text:
        try:
            return float(text)
        except ValueError:
            pass
    if (text := normalize("NFKC", _plain(text))).lower() in _NO_VALUE:
        return np.nan
    if (whole := _grouped_value(text)) is not None:
        if text[-4] not in decimal_marks:
            raise NovaError(f"'{text}' could be {whole} or {whole / 1000}. Write it with no mark between thousands.")
    elif not _THREE_DIGITS_AFTER.fullmatch(text) and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped["group"], "")
    return float(text.replace(",", ".").replace("_", "?"))  # Python alone reads 1_0 as ten.
