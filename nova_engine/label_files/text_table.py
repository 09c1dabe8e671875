"""Reading a table as a person, a spreadsheet or VizieR saves it, with titles, units and comments round its rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from astropy.table import Table

from nova_engine.errors import UnknownColumnsError, counted
from nova_engine.label_files.cells import InputTable, RowError, check_row_count
from nova_engine.label_files.columns import ColumnChoice, column_key

LINES_ABOVE_HEADER = 2000
"""VizieR describes each column in a line of its own, and a catalogue can have a thousand."""
_SEPARATORS = ",;\t| "
_LONGEST_HEADER = 100_000
"""In characters. It keeps a line under the csv module's limit for one cell."""
_RULE = re.compile(r"[-=+|: \t]*")
_NUMBER = re.compile(
    r"'?[-+\N{MINUS SIGN}\N{EN DASH}]?\s?[.,]?\d[\d\s.,:hdms°'\"\N{PRIME}\N{DOUBLE PRIME}]*(e[-+]?\d+)?", re.IGNORECASE
)
"""A number or an angle, however it is written."""
_UNIT = re.compile(r"[\"(\[]?(deg(rees?)?|rad(ians?)?|h(ours?|ourangle)?|[hd]:?m:?s|pix(els?)?|px|°)[\")\]]?")
_IMAGE_WITH_HASH = re.compile(r"#\d+|#[A-Z/0]+[!?]|#N/A|\S+\.\w{2,4}")
"""`#3` names a project's third image, `#REF!` is a spreadsheet's error, and `#a.fits` is a file."""

NumberedRow = tuple[int, list[str]]


@dataclass(frozen=True)
class Header:
    """The row that names a table's columns."""

    line: int
    """From 1. For a table with no header, it is the line before the first row."""
    names: list[str]
    positions: list[int]
    """Which columns hold positions, as far as their names tell."""
    separator: str


def read_text_table(lines: list[str], choice: ColumnChoice) -> InputTable:
    """Read a table whose columns are separated by commas, semicolons, tabs, bars or spaces."""
    splits = [
        {separator: _split(line, separator) for separator in _SEPARATORS if separator in line}
        for line in lines[:LINES_ABOVE_HEADER]
    ]
    header = find_header(splits, choice) or guess_header(splits)
    return table_of(_rows(lines, header), header)


def find_header(splits: Sequence[dict[str, list[str]]], choice: ColumnChoice) -> Header | None:
    """Return the last line before the data that names position columns. `splits` has each line's cells by separator."""
    header, commented = None, True
    for line, ways in enumerate(splits, 1):
        is_comment = any(cells and cells[0].startswith("#") for cells in ways.values())
        if header and not is_comment and _has_position(ways.get(header.separator, []), header):
            break
        for separator, cells in ways.items() if commented or not is_comment else ():
            names = _without_hash(cells, separator)
            if pairs := choice.pairs_among(names):
                positions = [names.index(name) for pair in pairs for name in pair]
                header, commented = Header(line, names, positions, separator), is_comment
                break
    return header


def guess_header(splits: Sequence[dict[str, list[str]]]) -> Header:
    """Take the line above the first row of numbers as the header, or else number the columns."""
    for line, ways in enumerate(splits):
        for separator, cells in ways.items():
            numbers = [place for place, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]
            if len(numbers) < 2 or cells[0].startswith("#"):
                continue
            for above in range(line - 1, max(line - 4, -1), -1):  # A row of units and a rule may lie between.
                names = _without_hash(splits[above].get(separator, []), separator)
                if len(names) >= len(cells) and not _RULE.fullmatch("".join(names)) and not _are_units(names, numbers):
                    return Header(above + 1, names, numbers, separator)
            return Header(line, [""] * len(cells), numbers, separator)
    raise UnknownColumnsError("it holds no table of positions.")


def table_of(rows: Iterable[NumberedRow], header: Header) -> InputTable:
    """Gather the rows under a header, and leave out comments, empty rows, rules, units and repeats of the header."""
    width, keys = len(header.names), list(map(column_key, header.names))
    # Between spaces an empty cell leaves no trace, and the cells after it move left. A verdict would give that away.
    may_be_short = header.separator != " " or not {"verdict", "class"}.isdisjoint(keys)
    kept, lines, units, commented_out = list[list[str]](), list[int](), list[str](), 0
    for line, cells in rows:
        if not _has_position(cells, header):
            if not kept and _are_units(cells, header.positions):
                units = cells
                continue
            words = _without_hash(cells, header.separator)
            if _RULE.fullmatch("".join(cells)) or words != cells or list(map(column_key, words)) == keys:
                continue
        elif cells[0].startswith("#") and _is_commented_out(cells[0], header):
            commented_out += 1
            continue
        if any(cells[width:]) or (len(cells) < width and not may_be_short):
            raise RowError(f"line {line}: There are {len(cells)} values for {width} columns.")
        kept.append(cells[:width] + [""] * (width - len(cells)))
        lines.append(line)
    check_row_count(len(kept))
    names = _distinct(header.names)
    table = InputTable(
        Table(list(np.array(kept, object).reshape(-1, width).T), names=names, copy=False),
        "catalogue" if units else "list",
        lines,
        dict(zip(names, units, strict=False)),
        header.separator,
        (f"Nova left out {counted(commented_out, 'row')} commented out with #.",) * bool(commented_out),
    )
    _check_hashes(table)
    return table


def _split(line: str, separator: str) -> list[str]:
    text = _prepared(line[:_LONGEST_HEADER], separator)
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]


def _prepared(line: str, separator: str) -> str:
    return line.replace("\t", " ").strip() if separator == " " else line.strip(" ")


def _rows(lines: list[str], header: Header) -> Iterator[NumberedRow]:
    """Yield the rows under the header. A comment may hold a stray quote, which the CSV reader must not see."""
    body = (
        "" if line.lstrip().startswith("#") and not _has_position(_split(line, header.separator), header) else line
        for line in lines[header.line :]
    )
    reader = csv.reader(
        (_prepared(line, header.separator) + "\n" for line in body),
        delimiter=header.separator,
        skipinitialspace=True,
        strict=header.separator == " ",
    )
    last = header.line
    try:
        for cells in reader:
            first, last = last + 1, header.line + reader.line_num
            if last > first:
                _check_quotes(lines[first:last], first, header)
            yield first, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise RowError(f"line {last + 1}: {error}. Is a quote left open?") from error


def _check_quotes(inside: list[str], line: int, header: Header) -> None:
    """Refuse a quoted cell that runs on over whole rows, as it does when its closing quote is missing."""
    for text in inside:
        cells = _split(text.replace('"', ""), header.separator)
        if (text is not inside[-1] or '"' not in text) and _has_position(cells, header):
            raise RowError(f"line {line}: A quote is left open.")


def _has_position(cells: list[str], header: Header) -> bool:
    return (
        sum(place < len(cells) and bool(_NUMBER.fullmatch(cells[place].lstrip("#"))) for place in header.positions) > 1
    )


def _are_units(cells: list[str], positions: list[int]) -> bool:
    return any(place < len(cells) and _UNIT.fullmatch(cells[place].lower()) for place in positions)


def _without_hash(cells: list[str], separator: str) -> list[str]:
    """Return the cells of a header that is written as a comment, as numpy and TOPCAT write it."""
    if not cells or not cells[0].startswith("#"):
        return cells
    first = cells[0].lstrip("# ")
    return [first, *cells[1:]] if first or separator != " " else cells[1:]


def _is_commented_out(first_cell: str, header: Header) -> bool:
    """Tell a row that is commented out from one whose name begins with #, such as #12."""
    if column_key(header.names[0]) == "image":
        return not _IMAGE_WITH_HASH.fullmatch(first_cell)
    own = column_key(header.names[0]) in ("verdict", "class")
    return own or 0 in header.positions or first_cell.startswith("# ") or (first_cell, header.separator) == ("#", " ")


def _check_hashes(table: InputTable) -> None:
    """Refuse #2 among rows that are numbered 1 and 3, since it could be a name or a row that is commented out."""
    if column_key(name := table.names[0]) != "image" and any(text.isdecimal() for text in table.data[name]):
        for row, text in enumerate(table.data[name]):
            if text.startswith("#") and text[1:].isdecimal():
                raise table.error(row, f"'{text}' may be a comment. Put a space after the # if so, or else remove it.")


def _distinct(names: list[str]) -> list[str]:
    """Number the columns with no name, and add underscores to repeated names, which then still match each other."""
    distinct: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name or f"col{number}"
        while name in distinct:
            name += "_"
        distinct[name] = None
    return list(distinct)
