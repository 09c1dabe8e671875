"""What forced photometry gives: a row for each source on each image, colours, light curves and a ranking."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from astropy.table import Table

from nova_engine.catalog.formats import write_catalog
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats, Integers, Mask
from nova_engine.io.wcs import equatorial
from nova_engine.multi_image import tables
from nova_engine.multi_image.bands import Band, wide_names
from nova_engine.multi_image.forced import ImageResult
from nova_engine.multi_image.source_list import SourceList
from nova_engine.multi_image.tables import Columns

_MOST_FITS_COLUMNS = 999


@dataclass(frozen=True, eq=False)
class ForcedPhotometry:
    """One list of sources, measured on many images. `nova.measure` and `nova.measure_project` return it.

    Attributes
    ----------
    table, wide, variability : astropy.table.Table
        A row for each source on each image; a row for each source with columns for each band; and the sources ranked
        by how much they vary. docs/measure.md describes the columns.
    failures : tuple of str
        A message for each image that could not be read or placed, and so has no rows.
    """

    sources: SourceList
    images: list[ImageResult]
    failures: tuple[str, ...] = ()
    chosen: tuple[int, ...] | None = None
    """The NUMBERs of the comparison stars, if the user has chosen them."""

    def with_comparison(self, numbers: Iterable[int] | None) -> Self:
        """Return the same measurements against other comparison stars. No image is read again.

        Parameters
        ----------
        numbers : iterable of int, or None
            The NUMBERs of the stars. With None, Nova chooses them.

        Returns
        -------
        ForcedPhotometry
        """
        chosen = None if numbers is None else tuple(dict.fromkeys(map(int, numbers)))
        if chosen == ():
            raise NovaError("Choose at least one comparison star.")
        self.sources.rows_of(chosen or ())
        return replace(self, chosen=chosen)

    @cached_property
    def bands(self) -> dict[str, Band]:
        """The images of each filter, with their light curves. Images that name no filter share the key ""."""
        by_filter = defaultdict(list)
        for image in self.images:
            by_filter[image.filter].append(image)
        is_star = ~self.sources.profiles.is_galaxy[: len(self.sources.numbers)]
        chosen = None if self.chosen is None else self.sources.rows_of(self.chosen)
        return {name: Band.of(images, is_star, chosen) for name, images in by_filter.items()}

    @property
    def comparison(self) -> list[int]:
        """The NUMBERs of the comparison stars, in any filter."""
        return self.sources.numbers[self._is_comparison].tolist()

    @cached_property
    def table(self) -> Table:
        """A row for each listed source on each image."""
        return self._rows_for(np.arange(self.sources.listed))

    def source(self, number: int) -> Table:
        """Return one source's rows of `table`, in order of time.

        Parameters
        ----------
        number : int
            The source's NUMBER. It may be that of a comparison star that is not in the list.

        Returns
        -------
        astropy.table.Table
        """
        rows = self._rows_for(self.sources.rows_of([number]))
        return rows[np.argsort(rows["MJD"], kind="stable")]

    @cached_property
    def wide(self) -> Table:
        """A row for each listed source, with columns for each band. A band's images are averaged."""
        bands: list[tuple[str, Columns, object]] = []
        for name, band in self.bands.items():
            # Nothing says that images with no FILTER are of one band, so each goes by its own name.
            each = [(name, band.mean())] if name else [(image.name, image.columns) for image in band.images]
            bands += [(label, columns, tables.common_unit(band.images)) for label, columns in each]
        # Images with neither a filter nor a time may be of different bands, and a colour is no variability.
        series = [band for name, band in self.bands.items() if name or np.isfinite(band.images[0].mjd)]
        table = tables.described(self._source_columns() | {"VARIABILITY": self._variability_in(series)})
        for suffix, (_, columns, unit) in zip(wide_names([label for label, *_ in bands]), bands, strict=True):
            fluxes = {name: values for name, values in columns.items() if not name.endswith("_IMAGE")}
            table.add_columns(list(tables.described(fluxes, unit, f"_{suffix}").itercols()))
        table.meta = self._cards()
        return table[: self.sources.listed]

    @cached_property
    def variability(self) -> Table:
        """The listed sources and the comparison stars, the most variable first."""
        scatter, kinds = self._of_best_band()
        columns = self._source_columns() | {"SCATTER": scatter, "FLUX_REL_FROM": kinds}
        columns["LISTED"] = np.arange(len(scatter)) < self.sources.listed
        table = tables.described(columns)[columns["LISTED"] | self._is_comparison]
        table.meta = self._cards()
        return table[np.argsort(-table["VARIABILITY"].value, kind="stable")]

    def write(self, path: str | Path, wide: bool = False) -> None:
        """Write `table`, or `wide`, to a file.

        Parameters
        ----------
        path : str or Path
            Its suffix gives the format: .fits, .ecsv, .csv or .vot.
        wide : bool
            Whether to write a row for each source.
        """
        table, path = self.wide if wide else self.table, tables.checked_output(Path(path))
        if len(table.columns) > _MOST_FITS_COLUMNS and path.suffix.startswith(".fit"):
            raise NovaError(f"{path}: these bands need more than FITS's {_MOST_FITS_COLUMNS} columns. Write .ecsv.")
        write_catalog(table, path)

    def _rows_for(self, rows: Integers) -> Table:
        parts = {id(image): columns for band in self.bands.values() for image, columns in band.relative(rows)}
        each_source = {"VARIABILITY": self._variability[rows], "COMPARISON": self._is_comparison[rows]}
        table = tables.long_table(self.images, rows, self.sources.numbers[rows], parts, each_source)
        table.meta = self._cards()
        return table

    def _source_columns(self) -> Columns:
        sources = self.sources
        profiles = sources.profiles[: len(sources.numbers)]
        columns = {"NUMBER": sources.numbers.astype(np.int64), "X_IMAGE": profiles.x + 1, "Y_IMAGE": profiles.y + 1}
        if sources.field.wcs is not None:
            places = equatorial(sources.field.wcs, *np.nan_to_num(profiles.centres).T)
            ra, dec = places.ra.deg.copy(), places.dec.deg.copy()
            if sources.sky is not None:
                ra[: sources.listed], dec[: sources.listed] = sources.sky.ra.deg, sources.sky.dec.deg
            columns |= {"ALPHA_J2000": ra, "DELTA_J2000": dec}
        columns["RADIUS_FIT"] = profiles.a
        return columns | {"VARIABILITY": self._variability, "COMPARISON": self._is_comparison}

    @cached_property
    def _is_comparison(self) -> Mask:
        rows = np.concatenate([band.curves.comparison for band in self.bands.values()])
        return np.isin(np.arange(len(self.sources.numbers)), rows)

    @cached_property
    def _variability(self) -> Floats:
        return self._variability_in(self.bands.values())

    def _variability_in(self, bands: Iterable[Band]) -> Floats:
        """Return each source's highest variability in any of these bands, or NaN if there is none."""
        unknown = np.full(len(self.sources.numbers), np.nan)
        return np.fmax.reduce([unknown, *(band.curves.variability for band in bands)]).astype(np.float32)

    def _of_best_band(self) -> tuple[Floats, np.ndarray]:
        """Return each source's scatter, and the name of its steadiest flux, in the filter with most images."""
        band = max(self.bands.values(), key=lambda band: len(band.images))
        return band.scatter, band.steadiest

    def _cards(self) -> dict[str, object]:
        return tables.header_cards(self.sources.name, self.images, self.comparison)
