"""Ellipses as a catalogue, in SExtractor's conventions: 1-based positions, and degrees."""

from collections.abc import Container
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import numpy as np
from astropy.coordinates import FK5, ICRS
from astropy.table import Column, Table
from astropy.wcs import WCS

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.imaging.fits import Frame

COLUMNS = {
    "NUMBER": (None, "Running number"),
    "X_IMAGE": ("pix", "Position along x; the first pixel's centre is 1"),
    "Y_IMAGE": ("pix", "Position along y; the first pixel's centre is 1"),
    "A_IMAGE": ("pix", "Semi-major axis, 1 sigma"),
    "B_IMAGE": ("pix", "Semi-minor axis, 1 sigma"),
    "THETA_IMAGE": ("deg", "Angle of the major axis, from +x towards +y"),
    "SCORE": (None, "The model's confidence that this is a source"),
    "ALPHA_J2000": ("deg", "Right ascension"),
    "DELTA_J2000": ("deg", "Declination"),
    "VERDICT": (None, "'source' if the user marked it, else 'unreviewed'"),
}


def column(name: str, values: object) -> Column:
    unit, description = COLUMNS[name]
    return Column(values, name, unit=unit, description=description)


def catalog_table(frame: Frame, ellipses: Ellipses, **provenance: str | float) -> Table:
    """`provenance` becomes header cards."""
    values = {
        "NUMBER": np.arange(1, len(ellipses) + 1, dtype=np.int32),
        "X_IMAGE": ellipses.x + 1,
        "Y_IMAGE": ellipses.y + 1,
        "A_IMAGE": ellipses.a,
        "B_IMAGE": ellipses.b,
        "THETA_IMAGE": np.degrees(ellipses.theta),
        "SCORE": ellipses.score,
    }
    # A header holds printable ASCII only, so other characters are percent-encoded.
    meta = {
        "EXTNAME": "CATALOG",
        "CREATOR": f"Nova {version('napari-nova')}",
        "IMAGE": quote(frame.path.name, " =+,()"),
    }
    table = Table(
        [column(name, data) for name, data in values.items()], meta=meta | {"IMAGEHDU": frame.hdu} | provenance
    )
    if frame.wcs is not None:
        _add_sky_positions(table, frame.wcs, ellipses)
    return table


def _add_sky_positions(table: Table, wcs: WCS, ellipses: Ellipses) -> None:
    """In the image's own system where that is ICRS or FK5 J2000, and otherwise in ICRS."""
    sky = wcs.pixel_to_world(ellipses.x, ellipses.y)
    if not sky.frame.is_equivalent_frame(FK5()):
        sky = sky.transform_to(ICRS())
    table.add_columns([column("ALPHA_J2000", sky.ra.deg), column("DELTA_J2000", sky.dec.deg)])
    table.meta["RADESYS"] = sky.frame.name.upper()


def catalog_path(folder: Path, name: str, inputs: Container[Path], kind: str = "cat") -> Path:
    """`folder/NAME.cat.fits`, unless that is one of the resolved paths of the input images."""
    path = folder / f"{name}.{kind}.fits"
    if path.resolve() in inputs:
        raise NovaError(f"{path} is one of the inputs, and would be replaced. Choose another folder.")
    return path


def write_catalog(table: Table, path: Path) -> None:
    with replacing(path) as scratch:
        table.write(scratch, format="fits")
