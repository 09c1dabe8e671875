"""The rows of a label table as a person or a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from nova_engine.errors import NovaError
from nova_engine.label_files.rows import COLUMNS, Row, names_a_position

_SEPARATORS = ",;\t| "


def text_rows(path: Path, text: str) -> Iterator[Row]:
    lines = [line.strip(" ") for line in text.splitlines()]
    header_line, separator, header = _find_header(path, lines)
    rows = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if not any(cells) or _is_comment(cells[0]) or [cell.lower() for cell in cells] == header:
                continue
            if any(cells[len(header) :]):
                raise csv.Error(f"There are {len(cells)} values for {len(header)} columns.")
            values = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
            # Spreadsheets separate with semicolons where the comma is the decimal mark. Elsewhere it may group digits.
            yield Row(f"line {header_line + rows.line_num}", values, comma_may_group=separator != ";")
    except csv.Error as error:
        raise NovaError(f"{path}, line {header_line + rows.line_num}: {error}") from error


def _is_comment(first_cell: str) -> bool:
    """`#3` is no comment: it names the project's third image. Nor are `#a.fits` and a spreadsheet's `#REF!`."""
    return first_cell.startswith("#") and not re.fullmatch(r"#\d+|#[A-Z/0]+[!?]|#N/A|\S+\.f\w+(\.\w+)?", first_cell)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The number of the line that names the columns, what separates them, and their names. Titles may lie above."""
    for number, line in enumerate(lines[:100], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:10_000].lstrip("# ")], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip().lower() for cell in cells]
            if names_a_position(names):
                if twice := [column for column in COLUMNS if names.count(column.lower()) > 1]:
                    raise NovaError(f"{path}, line {number}: there are two columns named {twice[0]}.")
                return number, separator, names
    raise NovaError(f"{path}: no line names the columns image, X_IMAGE, Y_IMAGE, verdict, or sky positions.")
