"""Reading a text table of `image, X_IMAGE, Y_IMAGE, verdict`."""

import csv
import re
from pathlib import Path

from nova_engine.errors import NovaError
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.labels import Label, Verdict

COLUMNS = ("image", "X_IMAGE", "Y_IMAGE", "verdict")
_SEPARATORS = ",;\t| "


def read_label_table(path: Path, images: ImageIndex) -> list[Label]:
    """Every label in the file, or an error that names the first line that is wrong."""
    try:
        lines = [line.strip(" ") for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise NovaError(f"{path}: this is not UTF-8 text. Save the table as 'CSV UTF-8'.") from error
    header_line, separator, header = _find_header(path, lines)
    rows = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True, strict=True)
    labels = []
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells) and not _is_comment(cells[0]) and [cell.lower() for cell in cells] != header:
                labels.append(_label(cells, header, separator, images))
    except (NovaError, csv.Error) as error:
        raise NovaError(f"{path}, line {header_line + rows.line_num}: {error}") from error
    if labels and not any(labels):
        raise NovaError(f"{path}: no row has a verdict.")
    return [label for label in labels if label]


def _is_comment(first_cell: str) -> bool:
    """`#3` is no comment: it names the project's third image. Nor is `#a.fits`."""
    return first_cell.startswith("#") and not re.fullmatch(r"#\d+|\S+\.f\w+(\.\w+)?", first_cell)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The number of the line that names the columns, what separates them, and their names. Titles may lie above."""
    for number, line in enumerate(lines[:100], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:10_000].lstrip("# ")], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip().lower() for cell in cells]
            counts = [names.count(column.lower()) for column in COLUMNS]
            if max(counts) > 1 and min(counts):
                raise NovaError(
                    f"{path}, line {number}: there are two columns named {COLUMNS[counts.index(max(counts))]}."
                )
            if min(counts):
                return number, separator, names
    raise NovaError(f"{path}: no line names the columns {', '.join(COLUMNS)}.")


def _label(cells: list[str], header: list[str], separator: str, images: ImageIndex) -> Label | None:
    """None for a place with no verdict, such as a row of the queue that the user passed over."""
    if any(cells[len(header) :]):
        raise NovaError(f"There are {len(cells)} values for {len(header)} columns.")
    row = dict(zip(header, cells, strict=False))
    if empty := [column for column in COLUMNS[:-1] if not row.get(column.lower())]:
        raise NovaError(f"There is no value for {empty[0]}.")
    image = images.find(row["image"])
    # Spreadsheets separate with semicolons where the comma is the decimal mark. Elsewhere it may mark thousands.
    largest_thousands = 0 if separator == ";" else max(image.shape)
    x, y = (_number(column, row[column.lower()], largest_thousands) - 1 for column in ("X_IMAGE", "Y_IMAGE"))
    image.check_position(x, y)
    return Label(image.id, x, y, Verdict.parse(row["verdict"])) if row.get("verdict") else None


def _number(column: str, text: str, largest_thousands: int) -> float:
    if re.fullmatch(r"[1-9]\d?,\d{3}", text) and (whole := int(text.replace(",", ""))) <= largest_thousands:
        raise NovaError(f"{column} '{text}' could be {whole} or {whole / 1000}. Write it with no comma.")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise NovaError(f"{column} '{text}' is not a number.") from None
