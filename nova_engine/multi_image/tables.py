"""The columns, units and header cards of the tables of forced photometry."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.table import Column, Table
from numpy.typing import NDArray

from nova_engine.catalog.columns import column
from nova_engine.catalog.table import header_text
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Integers
from nova_engine.label_files.tables import check_holds_no_image
from nova_engine.multi_image.forced import ImageResult

Columns = dict[str, NDArray[Any]]
TABLE_SUFFIXES = (".fits", ".fit", ".ecsv", ".csv", ".vot")

OWN_COLUMNS = {
    "IMAGE_NAME": (None, "The image's name"),
    "FILTER": (None, "The image's filter, or nothing if its header names none"),
    "MJD": ("d", "Modified Julian Date (UTC) of the middle of the exposure"),
    "PSF_FWHM": ("pix", "FWHM of a star on the image"),
    "FLUX_REL": (None, "Flux against the comparison stars, with a median of 1 in each filter"),
    "FLUXERR_REL": (None, "Error of FLUX_REL"),
    "VARIABILITY": (None, "How much the source varies; about 1 if it is constant"),
    "COMPARISON": (None, "Whether the source is a comparison star"),
    "SCATTER": (None, "Robust standard deviation of FLUX_REL"),
    "FLUX_REL_FROM": (None, "The flux that FLUX_REL is made of"),
    "LISTED": (None, "False for a comparison star that is not in the list of sources"),
}


def described(columns: Mapping[str, NDArray[Any]], flux_unit: Any = None, suffix: str = "") -> Table:
    """Make a table whose columns have their units and descriptions, and a suffix on their names."""
    made = []
    for name, values in columns.items():
        if name in OWN_COLUMNS:
            unit, description = OWN_COLUMNS[name]
            made.append(Column(values, unit=unit, description=description, copy=False))
        else:
            made.append(column(name, values, flux_unit))
    return Table(made, names=[name + suffix for name in columns], copy=False)


def common_unit(images: Sequence[ImageResult]) -> units.UnitBase | None:
    """Return the unit of the images' fluxes, or None if each has its own."""
    return images[0].unit if len({image.unit for image in images}) == 1 else None


def long_table(
    images: Sequence[ImageResult], rows: Integers, numbers: Integers, relative: Mapping[int, Columns], fixed: Columns
) -> Table:
    """Make the table with a row for each of some sources on each image.

    `relative` holds each image's light-curve columns under its `id`, and `fixed` those that are the same on all.
    """
    columns: Columns = {"NUMBER": np.tile(numbers.astype(np.int64), len(images))}
    for name, field in (("IMAGE_NAME", "name"), ("FILTER", "filter"), ("MJD", "mjd")):
        columns[name] = np.repeat([getattr(image, field) for image in images], len(rows))
    # Only the images with a zero point have magnitudes.
    blank = np.full(len(images[0].columns["FLAGS"]), np.nan, np.float32)
    for name in max((image.columns for image in images), key=len):
        columns[name] = np.concatenate([image.columns.get(name, blank)[rows] for image in images])
    for name in ("FLUX_REL", "FLUXERR_REL"):
        columns[name] = np.concatenate([relative[id(image)][name] for image in images], dtype=np.float32)
    columns["PSF_FWHM"] = np.repeat(np.array([image.fwhm for image in images], np.float32), len(rows))
    columns |= {name: np.tile(values, len(images)) for name, values in fixed.items()}
    return described(columns, common_unit(images))


def header_cards(reference: str, images: Sequence[ImageResult], comparison: Sequence[int]) -> dict[str, object]:
    """Return the cards that say what was measured."""
    cards: dict[str, object] = {"EXTNAME": "PHOTOMETRY", "REFIMAGE": header_text(reference), "NIMAGES": len(images)}
    return cards | {"COMPSTAR": ",".join(map(str, comparison)), "CREATOR": f"Nova {version('napari-nova')}"}


def checked_output(path: Path) -> Path:
    """Return the path, if it is one that a table can be written to."""
    if path.is_dir() or path.suffix not in TABLE_SUFFIXES:
        raise NovaError(f"{path}: give the name of a file that ends in .fits, .ecsv, .csv or .vot.")
    check_holds_no_image(path)
    return path
