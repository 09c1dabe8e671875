"""Reading a table from an Excel workbook."""

import warnings
import zipfile
from io import BytesIO
from itertools import islice
from typing import Any

from nova_engine.errors import NovaError
from nova_engine.label_files.cells import MOST_ROWS, InputTable
from nova_engine.label_files.columns import ColumnChoice
from nova_engine.label_files.text_table import LINES_ABOVE_HEADER, find_header, guess_header, table_of


def read_workbook(content: bytes, choice: ColumnChoice, largest: int) -> InputTable:
    """Read the one sheet of an .xlsx file that holds positions. It may unpack to `largest` bytes."""
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(BytesIO(content)).infolist()) > largest:
            raise NovaError(f"it unpacks to more than the limit of {largest // 10**6} MB.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which are not read.
            book = openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=True)
            sheets = {sheet.title: _rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise NovaError("it is no Excel workbook. Unpack it, or save the table as .xlsx or .csv.") from error
    tops = {name: [{"": cells} for cells in rows[:LINES_ABOVE_HEADER]] for name, rows in sheets.items()}
    headers = {name: header for name, top in tops.items() if (header := find_header(top, choice))}
    if len(headers) > 1:
        raise NovaError(f"the sheets {', '.join(headers)} all hold positions. Save each as a file of its own.")
    name = next(iter(headers), None) or max(sheets, key=lambda name: len(sheets[name]))
    header = headers.get(name) or guess_header(tops[name])
    return table_of(enumerate(sheets[name][header.line :], header.line + 1), header)


def _rows(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, at which openpyxl would stop reading.
    rows = islice(sheet.iter_rows(values_only=True), MOST_ROWS + LINES_ABOVE_HEADER)
    return [["" if value is None else str(value).strip() for value in row] for row in rows]
