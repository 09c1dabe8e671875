"""Comparing a catalogue with a reference catalogue: the unmatched sources, the offset and a zero point."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.stats import mad_std
from astropy.table import Table, hstack
from scipy.spatial import Delaunay, QhullError

from nova_engine.catalog.formats import write_catalog
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.io.frame import Frame
from nova_engine.label_files.cells import InputTable
from nova_engine.label_files.positions import Positions
from nova_engine.multi_image.pairing import commonest_offset, distance_to_nearest, mutual_pairs
from nova_engine.multi_image.tables import checked_output
from nova_engine.multi_image.zero_point import ZeroPoint
from nova_engine.photometry.flags import Flag
from nova_engine.plotting import figure

USUAL_RADIUS = 2.0
"""In pixels or arcseconds: the radius of a match where the catalogue does not give the size of its stars."""
SEARCH_RADII = 15
"""The largest astrometric offset that is looked for, in radii of a match."""
_VOTING_SOURCES = 300
"""The offset is looked for with this many of the catalogue's first rows, which are its surest."""
_PRIMARY_CARDS = ("SIMPLE", "BITPIX", "NAXIS", "EXTEND")
"""These describe the file that a catalogue was read from, and do not belong in a table's header."""


@dataclass(frozen=True, eq=False)
class CrossMatch:
    """A catalogue compared with a reference catalogue. `nova.cross_match` returns it.

    Attributes
    ----------
    matched : astropy.table.Table
        The catalogue's matched rows, then the reference's columns with REF_ before their names, and SEPARATION.
    only_in_catalog, only_in_reference : astropy.table.Table
        The rows without a partner. Of the reference, only those on the catalogue's area count.
    offset, scatter : array of two floats
        The median of the catalogue's positions less the reference's, and the robust standard deviation about it.
        They are east and north in arcseconds, or x and y in pixels.
    unit : str
        "arcsec" or "pixel".
    zero_point : ZeroPoint or None
        With `value`, `error`, `scatter` and `stars`, if a column of magnitudes was named.
    """

    matched: Table
    only_in_catalog: Table
    only_in_reference: Table
    offset: Floats
    scatter: Floats
    unit: str
    zero_point: ZeroPoint | None
    differences: Floats
    rows: tuple[Integers, Integers, Integers]
    """The reference's rows that match, the catalogue's that do not, and the reference's that do not."""

    def __str__(self) -> str:
        text = f"Matched: {len(self.matched)}. Only in the catalogue: {len(self.only_in_catalog)}. "
        text += f"Only in the reference: {len(self.only_in_reference)}."
        if len(self.matched):
            (x, y), (first, second) = self.offset, self._axes
            text += f"\nOffset from the reference: {x:+.3f} {first}, {y:+.3f} {second}, with a scatter of "
            text += f"{self.scatter.mean():.3f} ({self.unit})."
        return f"{text}\n{self.zero_point}" if self.zero_point else text

    def write(self, folder: str | Path, name: str = "match", format: str = "fits") -> list[Path]:
        """Write the three tables and a plot of the offsets and the zero point.

        Parameters
        ----------
        folder : str or Path
        name : str
            The files are NAME.matched, NAME.only-catalogue and NAME.only-reference, and NAME.match.png.
        format : str
            "fits", "ecsv", "csv" or "vot".

        Returns
        -------
        list of Path
        """
        tables = {
            "matched": self.matched,
            "only-catalogue": self.only_in_catalog,
            "only-reference": self.only_in_reference,
        }
        paths = [checked_output(Path(folder, f"{name}.{kind}.{format}")) for kind in tables]
        for table, path in zip(tables.values(), paths, strict=True):
            write_catalog(table, path)
        self._plot(picture := Path(folder, f"{name}.match.png"))
        return [*paths, picture]

    @property
    def _axes(self) -> tuple[str, str]:
        return ("east", "north") if self.unit == "arcsec" else ("in x", "in y")

    def _plot(self, path: Path) -> None:
        with figure(path, 2 if self.zero_point else 1) as axes:
            axes[0].plot(*self.differences.T, ".", markersize=2)
            axes[0].plot(0, 0, "k+")
            x_label, y_label = (f"Offset {axis} ({self.unit})" for axis in self._axes)
            axes[0].set(xlabel=x_label, ylabel=y_label, aspect="equal", title=f"{len(self.matched)} matches")
            if fit := self.zero_point:
                for rows, colour, label in ((~fit.used, "0.7", "not used"), (fit.used, "C0", "used")):
                    axes[1].plot(
                        fit.magnitudes[rows], fit.estimates[rows], ".", markersize=3, color=colour, label=label
                    )
                axes[1].axhline(fit.value, color="k", linewidth=0.8)
                axes[1].set(
                    xlabel="Reference magnitude", ylabel="Zero point", title=f"{fit.value:.3f} ± {fit.error:.3f}"
                )
                axes[1].set_ylim(fit.plotted_range)
                axes[1].legend()


def compare(
    catalog: Positions,
    reference: Positions,
    magnitude: str | None = None,
    flux: str = "FLUX_FIT",
    radius: float | None = None,
    frame: Frame | None = None,
) -> CrossMatch:
    """Pair the rows one to one, once any common offset is taken out. With the frame, its edges bound the area."""
    if radius is not None and not 0 < radius < np.inf:
        raise NovaError(f"The radius of a match must be above 0, and {radius} is not.")
    if not len(catalog):
        raise NovaError("The catalogue lists no source.")
    ours, theirs, unit = _in_one_plane(catalog, reference)
    radius = radius or _star_width(catalog, ours)
    known = ours[np.isfinite(ours).all(axis=1)]
    near = np.flatnonzero(np.isfinite(theirs).all(axis=1))
    pairs = mutual_pairs(ours, theirs, radius)
    shift = commonest_offset(known[:_VOTING_SOURCES], theirs[near], radius / 2, SEARCH_RADII * radius)
    shifted = mutual_pairs(ours + shift, theirs, radius)
    # Some offset always pairs a few more by chance.
    if shifted.shape[1] > pairs.shape[1] + 2 * np.sqrt(pairs.shape[1] + 1):
        pairs = shifted
    differences = ours[pairs[0]] - theirs[pairs[1]]
    if frame is None:
        covered = _on_area_of(known, theirs, radius)
    else:
        covered = Ellipses.circles(reference.on(frame)).on_frame(frame.pixels.shape)
    lone, missed = np.setdiff1d(np.arange(len(ours)), pairs[0]), np.setdiff1d(np.flatnonzero(covered), pairs[1])
    own_table, their_table = _with_numbers(catalog.table), _with_numbers(reference.table)
    their_table.meta = {}
    own_table.meta = {key: value for key, value in own_table.meta.items() if key not in _PRIMARY_CARDS}
    partners = Table(their_table[pairs[1]], names=[f"REF_{name}" for name in their_table.colnames])
    matched = hstack([own_table[pairs[0]], partners], metadata_conflicts="silent")
    matched["SEPARATION"] = np.hypot(*differences.T)
    matched["SEPARATION"].unit = unit
    offset, scatter = (np.median(differences, 0), mad_std(differences, 0)) if len(matched) else np.full((2, 2), np.nan)
    zero_point = _zero_point(catalog, reference, pairs, magnitude, flux) if magnitude else None
    rows = pairs[1], lone, missed
    return CrossMatch(
        matched, own_table[lone], their_table[missed], offset, scatter, unit, zero_point, differences, rows
    )


def _with_numbers(given: InputTable) -> Table:
    """Return a table in which the columns of a text file are numbers where they can be, and otherwise text."""
    table = given.data.copy(copy_data=False)
    for name in (name for name in table.colnames if table[name].dtype.kind == "O"):
        table[name] = np.array(given.texts(name), str)
        with suppress(NovaError, OverflowError):
            # An identifier such as Gaia's has more digits than a float holds.
            is_whole = np.char.isdecimal(table[name]).all()
            table[name] = table[name].astype(np.int64) if is_whole else given.numbers(name)
    return table


def _in_one_plane(catalog: Positions, reference: Positions) -> tuple[Floats, Floats, str]:
    """Return both lists in arcseconds east and north of the catalogue's middle, or else in pixels."""
    if catalog.sky is not None and reference.sky is not None:
        middle = SkyCoord(*np.nanmean(catalog.sky.cartesian.xyz.value, axis=1), representation_type="cartesian")
        middle = SkyCoord(middle.spherical.lon, middle.spherical.lat)
        ours, theirs = (
            np.column_stack([angle.arcsec for angle in middle.spherical_offsets_to(each.sky)])
            for each in (catalog, reference)
        )
        return ours, theirs, "arcsec"
    if catalog.pixels is not None and reference.pixels is not None:
        return catalog.pixels, reference.pixels, "pixel"
    sides = ("reference", "catalogue") if catalog.sky is None else ("catalogue", "reference")
    raise NovaError(
        "The {} gives only places on the sky, and the {} only pixels. The image needs a WCS.".format(*sides)
    )


def _star_width(catalog: Positions, places: Floats) -> float:
    """Return the FWHM of the catalogue's stars in the unit of `places`."""
    fwhm = catalog.table.meta.get("PSFFWHM")
    if fwhm is None or catalog.pixels is None or len(places) < 2:
        return USUAL_RADIUS
    steps = [np.hypot(*np.diff(each, axis=0).T) for each in (places, catalog.pixels)]
    return float(fwhm) * float(np.nanmedian(steps[0] / np.where(steps[1] > 0, steps[1], np.nan)))


def _on_area_of(sources: Floats, places: Floats, radius: float) -> Mask:
    """Tell which places lie within the outline of a catalogue's sources."""
    places = np.nan_to_num(places, nan=1e9)
    try:
        return Delaunay(sources).find_simplex(places) >= 0
    except QhullError:  # The sources are too few, or in a line.
        return distance_to_nearest(places, sources) <= SEARCH_RADII * radius


def _zero_point(catalog: Positions, reference: Positions, pairs: Integers, magnitude: str, flux: str) -> ZeroPoint:
    def values(table: Positions, name: str, rows: Integers, default: float | None = None) -> Floats:
        if found := name if name in table.table.names else table.table.find(name):
            return table.table.numbers(found)[rows]
        if default is None:
            raise NovaError(f"There is no column '{name}'. The columns are: {', '.join(table.table.names)}.")
        return np.full(len(rows), default)

    bands = [name.removeprefix("FLAGS") for name in catalog.table.names if name.startswith("FLAGS_")]
    if bands and not catalog.table.find(flux):
        choices = ", ".join(f"FLUX_FIT{band}" for band in bands)
        raise NovaError(f"The catalogue has a flux for each band. Name the one to calibrate with --flux: {choices}.")
    band = max((band for band in bands if flux.lower().endswith(band.lower())), key=len, default="")
    flags = np.nan_to_num(values(catalog, f"FLAGS{band}", pairs[0], 0)).astype(int)
    return ZeroPoint.fit(
        values(reference, magnitude, pairs[1]),
        values(catalog, flux, pairs[0]),
        values(catalog, re.sub("(?i)^flux", "FLUXERR", flux), pairs[0], 1),
        clean=flags & (Flag.SATURATED | Flag.TRUNCATED) == 0,
        is_star=values(catalog, "RADIUS_FIT", pairs[0], 0) == 0,
    )
