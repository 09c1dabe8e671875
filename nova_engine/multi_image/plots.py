"""Figures of one source: its light curve, or its brightness in each band."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from astropy.table import Table

from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.plotting import figure

_BANDS_BY_WAVELENGTH = ["FUV", "NUV", *"uUBgGVrRiIzZyYJHK", "Ks"]


@dataclass(frozen=True)
class SourcePlot:
    """The points that show a source's rows of the long table, and the words that go with them."""

    x: Floats
    y: Floats
    error: Floats
    x_label: str
    y_label: str
    series: dict[str, Mask]
    """The points of each filter of a light curve."""
    bands: list[str]
    """For colours, the band at each whole x from 0. A light curve has none."""
    colours: str = ""

    @classmethod
    def of(cls, rows: Table) -> Self:
        """Make a light curve, or colours if no filter has two images. The points follow the order of the rows."""
        filters, mjd = np.array(rows["FILTER"]), rows["MJD"].value
        several = len(set(filters)) < len(filters) and (filters != "").any()
        if not (several or ((filters == "").all() and np.isfinite(mjd).all() and np.ptp(mjd) > 0)):
            return cls._of_bands(rows, np.where(filters == "", rows["IMAGE_NAME"], filters).tolist())
        day = np.floor(mjd.min())
        x, x_label = (mjd - day, f"MJD - {day:.0f}") if np.isfinite(day) else (np.arange(len(rows)) + 1.0, "Image")
        # A source that is usually too faint to see has no relative flux.
        kind, y_label = ("REL", "Relative flux") if np.isfinite(rows["FLUX_REL"]).any() else ("FIT", "Flux")
        series = {name: filters == name for name in dict.fromkeys(filters.tolist())}
        return cls(x, rows[f"FLUX_{kind}"].value, rows[f"FLUXERR_{kind}"].value, x_label, y_label, series, [])

    @classmethod
    def _of_bands(cls, rows: Table, names: list[str]) -> Self:
        bands = sorted(names, key=_BANDS_BY_WAVELENGTH.index) if set(names) <= set(_BANDS_BY_WAVELENGTH) else names
        x, every = np.array([bands.index(name) for name in names], float), {"": np.ones(len(rows), bool)}
        if "MAG_FIT" not in rows.colnames:
            return cls(x, rows["FLUX_FIT"].value, rows["FLUXERR_FIT"].value, "Band", "Flux", every, bands)
        steps = zip(bands, bands[1:], -np.diff(rows["MAG_FIT"].value[np.argsort(x)]), strict=False)
        colours = ",  ".join(f"{blue} - {red} = {colour:.2f}" for blue, red, colour in steps if np.isfinite(colour))
        return cls(x, rows["MAG_FIT"].value, rows["MAGERR_FIT"].value, "Band", "Magnitude", every, bands, colours)


def plot_source(rows: Table, path: str | Path) -> None:
    """Draw a source's light curve, or its brightness in each band, to a PNG file.

    Parameters
    ----------
    rows : astropy.table.Table
        The source's rows, as `ForcedPhotometry.source` returns them.
    path : str or Path
        The file to write.
    """
    plot = SourcePlot.of(rows)
    with figure(Path(path), width=7) as [axes]:
        for name, points in plot.series.items():
            axes.errorbar(plot.x[points], plot.y[points], plot.error[points], fmt=".", label=name, elinewidth=0.6)
        axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
        axes.set_title(f"Source {rows['NUMBER'][0]}   {plot.colours}".strip(), fontsize="medium", parse_math=False)
        axes.yaxis.set_inverted(plot.y_label == "Magnitude")
        if plot.bands:
            axes.set_xticks(range(len(plot.bands)), plot.bands, parse_math=False)
        elif len(plot.series) > 1:
            axes.legend()
