"""Reading a list of positions, in pixels or on the sky, from any table or region file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.io.frame import Frame
from nova_engine.io.wcs import sky_to_pixels
from nova_engine.label_files.catalogs import as_input
from nova_engine.label_files.cells import InputTable
from nova_engine.label_files.columns import ColumnChoice, PositionColumns
from nova_engine.label_files.tables import naming_file, read_table

PHYSICAL_COLUMN = "physical"
"""In the table of a region file, it tells which rows are in physical pixels."""


@dataclass(frozen=True, eq=False)
class Positions:
    """A table with the position of each of its rows. A row with no position has NaN."""

    table: InputTable
    columns: list[PositionColumns]
    pixels: Floats | None
    """Rows of 0-based (x, y), or None if the table has no pixel columns."""
    sky: SkyCoord | None
    """In ICRS, or None if the table has no sky columns."""
    physical: Mask
    """Which rows of `pixels` are physical: those of the image before it was binned or cut."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def notices(self) -> tuple[str, ...]:
        """What was left out of the file."""
        return self.table.notices

    def on(self, frame: Frame) -> Floats:
        """Return each row's 0-based (x, y) on a frame: from the sky where that can be done, and else its pixels."""
        points = np.full((len(self), 2), np.nan)
        if self.pixels is not None:
            points = np.where(self.physical[:, None], from_physical(self.pixels, frame.header), self.pixels)
        if self.sky is not None and frame.wcs is not None:
            known = np.isfinite(self.sky.ra.deg)
            points[known] = sky_to_pixels(frame.wcs, self.sky[known], frame.pixels.shape)
        elif self.pixels is None:
            raise NovaError(f"Sky positions need a WCS, and {frame.path.name or 'the image'} has none.")
        return points


def read_positions(
    source: str | Path | Table, columns: str | Sequence[str] | None = None, coordinates: str | None = None
) -> Positions:
    """Read the positions of a table, with its other columns.

    Parameters
    ----------
    source : str, Path or Table
        An astropy table, or a file: text, Excel, FITS, VOTable, ECSV, IPAC, CDS, SExtractor, or DS9 or CIAO regions.
    columns : str or pair of str, optional
        The names or numbers of the two position columns, as in ``"x,y"``. By default they are told from their names.
    coordinates : str, optional
        One of `COORDINATES`. By default it is told from the columns' names.

    Returns
    -------
    Positions
        One position for each row, in the table's order.

    Raises
    ------
    UnknownColumnsError
        If the position columns or their coordinates cannot be told.
    """
    choice = ColumnChoice.parse(columns, coordinates)
    with naming_file("The table" if isinstance(source, Table) else source):
        table = as_input(source) if isinstance(source, Table) else read_table(Path(source), choice)
        if choice == ColumnChoice() and _is_fits_region(table) and not choice.pairs_among(table.names):
            choice = ColumnChoice(("X", "Y"), "physical")
        found = choice.resolve(table.names)
        pixels, sky, physical = None, None, np.zeros(len(table), bool)
        for pair in found:
            for name in pair.names if not choice.names else ():
                table.find(name)  # Refuses a name that two columns have.
            if pair.on_sky:
                sky = _sky(table, pair, frame_from_header=not coordinates)
            else:
                pixels = np.column_stack([table.numbers(name, pair.names) for name in pair.names])
                pixels -= pair.coordinates != "pixel0"
                physical[:] = table.data[PHYSICAL_COLUMN] if table.kind == "regions" else pair.coordinates == "physical"
    return Positions(table, found, pixels, sky, physical)


def from_physical(points: Floats, header: fits.Header) -> Floats:
    """Convert 0-based physical positions to an image's own pixels, by the LTM and LTV cards of IRAF, DS9 and CIAO."""
    matrix = np.array([[header.get(f"LTM{i}_{j}", float(i == j)) for j in (1, 2)] for i in (1, 2)], float)
    return (points + 1) @ matrix.T + [header.get("LTV1", 0), header.get("LTV2", 0)] - 1


def _is_fits_region(table: InputTable) -> bool:
    return "REGION" in (str(table.meta.get(card)).strip().upper() for card in ("HDUCLAS1", "EXTNAME"))


def _sky(table: InputTable, pair: PositionColumns, frame_from_header: bool) -> SkyCoord:
    longitude = table.degrees(pair.names[0], pair.units[0], right_ascension=pair.coordinates != "galactic")
    latitude = table.degrees(pair.names[1], pair.units[1])
    for row in np.flatnonzero((abs(longitude) > 360) | (abs(latitude) > 90))[:1]:
        first, second = (table.texts(name)[row] for name in pair.names)
        raise table.error(int(row), f"'{first}', '{second}' is no position on the sky.")
    longitude[np.isnan(latitude)] = np.nan
    in_fk4 = str(table.meta.get("RADESYS", table.meta.get("RADECSYS"))).startswith("FK4")
    frame = "fk4" if frame_from_header and in_fk4 and pair.names[0].upper() == "RA" else pair.coordinates
    return SkyCoord(longitude, latitude, unit="deg", frame=frame).icrs
