"""Writing a catalogue in each format. Every file appears whole or not at all."""

import json
import re
import warnings
from collections.abc import Container
from pathlib import Path

import numpy as np
from astropy.io import fits, votable
from astropy.io.votable.exceptions import VOWarning
from astropy.table import Table
from astropy.units import UnitsWarning

from nova_engine.atomic import replacing
from nova_engine.catalog.ldac import ldac_hdus
from nova_engine.catalog.table import fits_safe, folder_hash
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import DRAWN_SIGMAS
from nova_engine.io.frame import Frame

FORMATS = ("fits", "reg", "ecsv", "csv", "vot", "ldac")
"""Each is also its files' suffix."""

Parts = list[tuple[Table, Frame]]


def catalog_path(folder: Path, name: str, inputs: Container[Path], kind: str = "cat", suffix: str = "fits") -> Path:
    """Return `folder/NAME.cat.fits`, unless that is one of the resolved paths of the input images."""
    if suffix not in FORMATS:
        raise NovaError(f"There is no format '{suffix}'. Choose from: {', '.join(FORMATS)}.")
    path = folder / f"{name}.{kind}.{suffix}"
    if path.resolve() in inputs:
        raise NovaError(f"{path} is one of the inputs, and would be replaced. Choose another folder.")
    return path


def recorded_hashes(path: Path) -> dict[str, str]:
    """Return the checksums in the header of an earlier catalogue."""
    path = _provenance_file(path) if path.suffix == ".csv" and path.is_file() else path
    if not path.is_file():
        return {}
    with path.open("rb") as file:
        start = file.read(60_000).decode("latin-1")
    return dict(re.findall(r"\b(IMAGESUM|IMAGEDIR|RUNSUM)\W+(?:value=\W)?([0-9a-f]{16})", start))


def check_not_anothers(path: Path, frame: Frame) -> None:
    """Refuse to replace the catalogue of an image of the same name, from another folder and with other pixels."""
    recorded = recorded_hashes(path)
    if (
        recorded.get("IMAGEDIR") not in (None, folder_hash(frame.path))
        and recorded.get("IMAGESUM") != frame.checksum[:16]
    ):
        raise NovaError(f"{path} is the catalogue of another {frame.path.name}. Delete it, or choose another folder.")


def _provenance_file(csv: Path) -> Path:
    return csv.with_suffix(".csv.json")


def write_catalog(table: Table, path: Path) -> None:
    """Write a catalogue in the format that the path's suffix names."""
    with replacing(path) as scratch:
        match path.suffix:
            case ".reg":
                scratch.write_text(_regions(table), encoding="ascii")
            case ".ecsv":
                table.write(scratch, format="ascii.ecsv")
            case ".csv":
                write_csv(table, scratch)
            case ".vot":
                _write_votable(table, scratch)
            case _:
                comments = {f"TCOMM{place}": column.description for place, column in enumerate(table.itercols(), 1)}
                meta = (
                    dict(table.meta) | {key: text for key, text in comments.items() if text} | {"LONGSTRN": "OGIP 1.0"}
                )
                Table(fits_safe(table), meta=meta, copy=False).write(scratch, format="fits")
    if path.suffix == ".csv" and table.meta:  # CSV has no header to hold it.
        with replacing(_provenance_file(path)) as scratch:
            scratch.write_text(json.dumps(table.meta, indent=1))


def write_ldac(parts: Parts, path: Path) -> None:
    """Write a FITS_LDAC catalogue, with a pair of HDUs for each chip."""
    primary = fits.PrimaryHDU(header=fits.Header({k: v for k, v in parts[0][0].meta.items() if k != "EXTNAME"}))
    primary.header["LONGSTRN"] = "OGIP 1.0"
    with replacing(path) as scratch:
        fits.HDUList([primary, *(hdu for table, frame in parts for hdu in ldac_hdus(table, frame))]).writeto(scratch)


def as_cell(text: str) -> str:
    """Put `./` before text that a spreadsheet would run, such as `=1+1.fits`. A file's name still names it."""
    return f"./{text}" if text.startswith(tuple("=+-@\t\r")) else text


def write_csv(table: Table, path: Path) -> None:
    """Write a table as CSV in UTF-8, with no cell that a spreadsheet would run."""
    safe = table.copy(copy_data=False)
    for name in (name for name in table.colnames if table[name].dtype.kind == "U"):
        safe[name] = np.array([as_cell(text) for text in table[name]], str)
    with path.open("w", encoding="utf-8", newline="") as file:
        safe.write(file, format="ascii.csv")


def _write_votable(table: Table, path: Path) -> None:
    with warnings.catch_warnings():
        # The VOTable standard frowns on units that FITS allows, such as `ct`. They are written as they are.
        warnings.simplefilter("ignore", UnitsWarning)
        warnings.simplefilter("ignore", VOWarning)
        document = votable.from_table(table)
        document.resources[0].infos.extend(
            votable.tree.Info(name=key, value=str(value)) for key, value in table.meta.items()
        )
        for field in document.get_first_table().fields:
            field.ucd = {"ALPHA_J2000": "pos.eq.ra;meta.main", "DELTA_J2000": "pos.eq.dec;meta.main"}.get(field.name)
        document.to_xml(str(path))


def _regions(table: Table) -> str:
    """Return DS9 regions in image coordinates, which need no WCS. Each chip of a mosaic goes under its tile."""
    lines = ["# Region file format: DS9 version 4.1", f"# Ellipses at {DRAWN_SIGMAS} sigma"]
    lines += [f"# {key} {value}" for key, value in table.meta.items()]
    lines += ["global color=green", "image"]
    chips = (
        np.searchsorted(np.array(table.meta["CHIPS"].split(","), int), table["EXT_NUMBER"])
        if "CHIPS" in table.meta
        else None
    )
    rows = zip(*(table[f"{name}_IMAGE"].tolist() for name in ("X", "Y", "A", "B", "THETA")), strict=True)
    for row, (x, y, a, b, theta) in enumerate(rows):
        if chips is not None and (row == 0 or chips[row] != chips[row - 1]):
            lines.append(f"# tile {chips[row] + 1}")
        lines.append(f"ellipse({x:.3f},{y:.3f},{DRAWN_SIGMAS * a:.3f},{DRAWN_SIGMAS * b:.3f},{theta:.2f})")
    return "\n".join(lines) + "\n"
