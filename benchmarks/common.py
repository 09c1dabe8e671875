"""What the benchmarks share: running commands, and scoring with the benchmark folder's own script."""

import argparse
import atexit
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from astropy.io import fits
from astropy.table import Table

NOVA = Path(sys.executable).with_name("nova")
PICTURES = Path(__file__).parents[1] / "docs/pictures"


def arguments(description: str | None, parts: Sequence[str] = (), optional: bool = False) -> tuple[Path, list[str]]:
    """Return the benchmark folder, and the parts to run. An `optional` folder is rendered if none is given."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "shared",
        type=Path,
        nargs="?" if optional else None,
        help="the folder that holds fields/, score.py and clicks.py",
    )
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    if given.shared is None:
        from galsim_fields import render_fields

        given.shared = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, given.shared)
        render_fields(given.shared / "fields")
    return given.shared, list(getattr(given, "only", ()))


def run(*command: object) -> str:
    return subprocess.run([str(part) for part in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def seconds(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def errors_per_100(
    shared: Path, fields: Path, catalogs: Path, frames: list[str] | None = None, sweep: bool = False
) -> float:
    return float(script(shared, "score").score(fields, catalogs, frames, sweep)["errors_per_100"])


@cache
def script(shared: Path, name: str) -> SimpleNamespace:
    return SimpleNamespace(**runpy.run_path(str(shared / f"{name}.py")))


def sextractor(image: Path, columns: list[str], scratch: Path) -> Table:
    """With Debian's build, and its default settings."""
    fits.writeto(plain := scratch / "image.fits", fits.getdata(image).astype("f4"), overwrite=True)
    run_sextractor(plain, columns, scratch)
    return Table.read(scratch / "sex.fits")


def run_sextractor(image: Path, columns: list[str], scratch: Path) -> None:
    (scratch / "default.param").write_text("\n".join(columns))
    options = "-FILTER_NAME /usr/share/source-extractor/default.conv -CATALOG_TYPE FITS_1.0 -CATALOG_NAME sex.fits"
    subprocess.run(["source-extractor", image, *options.split()], cwd=scratch, check=True, capture_output=True)


def positions(table: Table) -> np.ndarray:
    """0-based, of a catalogue or of a truth table."""
    return (
        np.c_[table["X_IMAGE"], table["Y_IMAGE"]] - 1 if "X_IMAGE" in table.colnames else np.c_[table["x"], table["y"]]
    )


def print_table(header: list[str], rows: Iterable[list[object]]) -> None:
    for cells in chain([header, ["---"] * len(header)], rows):
        texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
        print("|", " | ".join(texts), "|", flush=True)
    print(flush=True)
