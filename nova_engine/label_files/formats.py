"""Reading a file of labels of any kind."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from astropy.io import fits
from astropy.table import Table

from nova_engine.errors import NovaError
from nova_engine.label_files.placing import Placer
from nova_engine.label_files.rows import COLUMNS, MOST_LABELS, SKY_COLUMNS, Row, labels_of, names_a_position
from nova_engine.label_files.text_table import text_rows
from nova_engine.progress import Notify
from nova_engine.project.labels import Area, Label, Verdict

LARGEST_FILE = 500_000_000
_SIGNATURES = {
    "fits": rb"SIMPLE  =",
    "votable": rb"(?s).{0,400}<VOTABLE",
    "ascii.ecsv": rb"# %ECSV",
    "ascii.sextractor": rb"#\s+1\s+[A-Z_]+",
}
_USED = {name.lower() for name in (*COLUMNS, "IMAGE_NAME", "EXT_NUMBER", "reason")}


def read_labels(
    path: Path, placer: Placer, verdict: Verdict | None, model: str, notify: Notify
) -> tuple[list[Label], list[Area]]:
    """Every label in the file, or an error that names the first row that is wrong."""
    if path.stat().st_size > LARGEST_FILE:
        raise NovaError(f"{path} is larger than the limit of {LARGEST_FILE // 10**6} MB.")
    content, areas = path.read_bytes(), list[Area]()
    kind = next((name for name, start in _SIGNATURES.items() if re.match(start, content)), None)
    if kind != "fits":
        _check_count(path, content.count(b"<TR>" if kind == "votable" else b"\n"))
    try:
        if kind:
            table = _read_table(path, kind)
            if not placer.reference and table.meta.get("IMAGE"):
                placer.reference = unquote(table.meta["IMAGE"])
                placer.hdu = table.meta.get("IMAGEHDU")
            # Another program's catalogue lists sources. One of Nova's own says which the user has marked.
            default = verdict or (None if "verdict" in table.colnames else Verdict.SOURCE)
            labels = labels_of(_table_rows(table), placer, default, model)
        elif path.suffix.lower() == ".reg" or content.startswith(b"# Region file"):
            from nova_engine.label_files.regions import read_regions

            labels, areas, others = read_regions(content.decode("utf-8-sig"), placer, verdict or Verdict.SOURCE)
            if others:
                notify(f"{path.name}: {others} regions mark no one place, and are left out.")
        else:
            labels = labels_of(text_rows(path, content.decode("utf-8-sig")), placer, verdict, model)
    except UnicodeDecodeError as error:
        raise NovaError(f"{path}: this is not UTF-8 text. Save the table as 'CSV UTF-8'.") from error
    except NovaError as error:
        message = str(error)
        joint = ", " if message.startswith(("line ", "row ")) else ": "
        raise NovaError(message if message.startswith(str(path)) else f"{path}{joint}{message}") from error
    for problem in dict.fromkeys(placer.unreadable):
        notify(f"{problem} It gets none of the labels.")
    if placer.off_images:
        if not labels:
            raise NovaError(f"{path}: none of its {placer.off_images} sky positions lies on an image.")
        notify(f"{path.name}: {placer.off_images} sky positions lie on no image, and are left out.")
    return labels, areas


def _check_count(path: Path, count: int) -> None:
    if count > MOST_LABELS:
        raise NovaError(f"{path} has more rows than the limit of {MOST_LABELS:,}.")


def _read_table(path: Path, kind: str) -> Table:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About units and cards that are of no use here.
            table = _fits_table(path) if kind == "fits" else Table.read(path, format=kind)
    except (ValueError, OSError, TypeError, IndexError, KeyError) as error:
        raise NovaError(f"its table cannot be read: {error}") from error
    _check_count(path, len(table))
    table = Table({name.lower(): table[name] for name in table.colnames if name.lower() in _USED}, meta=table.meta)
    if not names_a_position(table.colnames):
        raise NovaError("it has neither X_IMAGE and Y_IMAGE, nor sky positions such as RA and DEC.")
    for name in (name.lower() for pair in SKY_COLUMNS for name in pair):
        if name in table.colnames and table[name].unit in ("rad", "hourangle") and table[name].dtype.kind == "f":
            table[name] = table[name].to("deg")
    return table


def _fits_table(path: Path) -> Table:
    with fits.open(path, memmap=False) as hdus:
        chips = [hdu for hdu in hdus if hdu.name == "LDAC_OBJECTS"]
        if len(chips) > 1:
            raise NovaError("it holds several chips. Import each from a file of its own.")
        return Table.read(chips[0] if chips else hdus, character_as_bytes=False)


def _table_rows(table: Table) -> Iterator[Row]:
    columns = [
        ["" if value is None else str(value).strip() for value in np.ma.asarray(column).tolist()]
        for column in table.itercols()
    ]
    for number, cells in enumerate(zip(*columns, strict=True), 1):
        yield Row(f"row {number}", dict(zip(table.colnames, cells, strict=True)))
