"""Ellipses and their measurements as a catalogue, in SExtractor's conventions: 1-based positions, and degrees."""

import hashlib
import os
import string
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import numpy as np
from astropy.table import Table, vstack

from nova_engine.catalog.columns import COLUMNS, FLUX, base_name, column, flux_unit
from nova_engine.catalog.sky import on_sky
from nova_engine.geometry.ellipses import FWHM_PER_SIGMA, Ellipses
from nova_engine.io.frame import Frame
from nova_engine.io.hdus import card
from nova_engine.photometry.clumps import parent_numbers
from nova_engine.photometry.observation import observation_cards
from nova_engine.sources import Sources

if TYPE_CHECKING:  # The fit imports numba, which is slow to load.
    from nova_engine.photometry.measure import Columns, Measurements

Cards = dict[str, str | float]
_NETWORK_SCATTER = 0.05
"""In pixels: the most that the detector's centre adds to the error of a centroid."""


def catalog_table(
    frame: Frame, ellipses: Sources, measured: Measurements | None = None, **provenance: str | float
) -> Table:
    """Make the catalogue of one frame. `provenance` becomes cards of its header."""
    values: Columns = {
        "NUMBER": np.arange(1, len(ellipses) + 1, dtype=np.int32),
        "PARENT": parent_numbers(ellipses),
        "X_IMAGE": ellipses.x + 1,
        "Y_IMAGE": ellipses.y + 1,
        "A_IMAGE": ellipses.a,
        "B_IMAGE": ellipses.b,
        "THETA_IMAGE": np.degrees(ellipses.theta),
        "SCORE": ellipses.score,
    }
    meta = _provenance(frame) | provenance
    if frame.wcs is not None:
        sky = on_sky(frame.wcs, ellipses)
        values |= {"ALPHA_J2000": sky.ra, "DELTA_J2000": sky.dec, "A_WORLD": sky.a, "B_WORLD": sky.b}
        values["THETA_J2000"], meta["RADESYS"] = sky.position_angle, sky.system
    if measured is not None:
        values |= measured.columns | _centroids(frame, ellipses, measured.columns) | _derived(ellipses, measured)
        meta |= _settings(measured)
    unit = flux_unit(card(frame.header, "BUNIT"))
    names = sorted(values, key=lambda name: list(COLUMNS).index(base_name(name)))
    return Table([column(name, values[name], unit) for name in names], meta=meta, copy=False)


def notice_cards(frame: Frame, notices: Iterable[str]) -> Cards:
    """Return the cards NOTICE1, NOTICE2 and so on. They name no folder of the user's."""
    folder = f"{frame.path.parent}{os.sep}" if frame.path.parent.name else ""
    return {
        f"NOTICE{number}": quote(notice.replace(folder, ""), string.punctuation + " ", errors="surrogateescape")
        for number, notice in enumerate(notices, 1)
    }


def stacked(tables: list[Table], name: str, values: list[int] | list[str]) -> Table:
    """Join catalogues, with a column `name` that tells them apart. Cards that differ go into HISTORY."""
    first = 0
    for table, value in zip(tables, values, strict=True):
        table.add_column(column(name, np.full(len(table), value)))
        if "PARENT" in table.colnames:
            table["PARENT"][table["PARENT"] > 0] += first
        first += len(table)
    for key in (key for key in tables[0].colnames if COLUMNS.get(base_name(key), (None,))[0] == FLUX):
        if len({table[key].unit for table in tables if key in table.colnames}) > 1:
            for table in tables:  # Each image's fluxes are in its own unit.
                table[key].unit = None
    whole = vstack(tables, metadata_conflicts="silent")
    whole["NUMBER"][:] = np.arange(1, len(whole) + 1)
    whole.meta = {key: value for key, value in tables[0].meta.items() if all(t.meta.get(key) == value for t in tables)}
    differing = ([f"{key}={value}" for key, value in table.meta.items() if key not in whole.meta] for table in tables)
    whole.meta["HISTORY"] = [
        f"{name} {value}: {' '.join(cards)}" for value, cards in zip(values, differing, strict=True)
    ]
    if name == "EXT_NUMBER":
        whole.meta["CHIPS"] = ",".join(map(str, values))
    return whole


def short_hash(*parts: object) -> str:
    """Return 16 hexadecimal digits that stand for these values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def folder_hash(image: Path) -> str:
    """Return a hash that tells images of one name apart, and gives away no folder's name."""
    return short_hash(str(image.resolve().parent))


def header_text(text: str) -> str:
    """Percent-encode text for a FITS file, which holds printable ASCII only."""
    return quote(text, " =+,()/", errors="surrogateescape")


def fits_safe(table: Table) -> Table:
    """Return a table in which each text that is not ASCII, such as the name of a user's class, is percent-encoded."""
    safe = table.copy(copy_data=False)
    for old in (old for old in table.itercols() if old.dtype.kind in "UO"):
        texts, rows = np.unique(np.asarray(old, str), return_inverse=True)
        if not all(text.isascii() for text in texts):
            encoded = np.array([text if text.isascii() else header_text(text) for text in texts])
            safe[old.name] = old.astype(encoded.dtype)
            np.asarray(safe[old.name])[:] = encoded[rows]
    return safe


@cache
def _versions() -> Cards:
    libraries = {"ASTROPYV": "astropy", "SEPV": "sep", "TORCHV": "torch", "ONNXRTV": "onnxruntime"}
    return {"CREATOR": f"Nova {version('napari-nova')}", **{key: version(name) for key, name in libraries.items()}}


def _provenance(frame: Frame) -> Cards:
    cards: Cards = {"EXTNAME": "CATALOG", "IMAGE": header_text(frame.path.name), "IMAGEHDU": frame.hdu}
    if frame.path.name:
        cards |= {"IMAGESUM": frame.checksum, "IMAGEDIR": folder_hash(frame.path)}
    if bunit := card(frame.header, "BUNIT"):
        cards["IMAGEUNI"] = header_text(str(bunit))
    if frame.planes > 1 and not frame.averaged:
        cards["IMAGEPLN"] = frame.plane + 1
    if frame.companions:
        cards["WEIGHTS"] = header_text(", ".join(frame.companions))
    observed = observation_cards(frame.header)
    cards |= {name: header_text(value) if isinstance(value, str) else value for name, value in observed.items()}
    return {**cards, **_versions()}


def _settings(measured: Measurements) -> Cards:
    settings, psf = measured.settings, measured.psf
    cards: dict[str, float | None] = {
        "GAIN": settings.gain,
        "MAGZERO": settings.zero_point,
        "SATURATE": settings.saturation,
    }
    cards |= {
        "APERTURE": settings.diameters[0],
        **{f"APERTUR{number}": diameter for number, diameter in enumerate(settings.diameters[1:], 1)},
        "PSFSTARS": psf.stars,
        "PSFFWHM": round(psf.fwhm, 3),
    }
    return {key: value for key, value in cards.items() if value is not None}


def _centroids(frame: Frame, ellipses: Ellipses, measured: Columns) -> Columns:
    x, y = measured["XWIN_IMAGE"], measured["YWIN_IMAGE"]
    errors = Ellipses.of(x, y, measured["ERRAWIN_IMAGE"], measured["ERRBWIN_IMAGE"], ellipses.theta)
    xx, yy, _ = errors.moments
    values = {"XWIN_IMAGE": x + 1, "YWIN_IMAGE": y + 1, "ERRX2WIN_IMAGE": xx, "ERRY2WIN_IMAGE": yy}
    values |= {"ERRAWIN_IMAGE": errors.a, "ERRBWIN_IMAGE": errors.b, "ERRTHETAWIN_IMAGE": np.degrees(errors.theta)}
    # A centre that is not the fit's comes from the network, which scatters more than the noise alone would make it.
    for axis, variance, centres in (("X", xx, ellipses.x), ("Y", yy, ellipses.y)):
        offset = np.minimum(abs(centres - measured[f"{axis}_FIT"]), _NETWORK_SCATTER)
        values[f"ERR{axis}2_IMAGE"] = variance + offset**2
    if frame.wcs is not None:
        sky = on_sky(frame.wcs, errors)
        values |= {"ALPHAWIN_J2000": sky.ra, "DELTAWIN_J2000": sky.dec, "ERRAWIN_WORLD": sky.a, "ERRBWIN_WORLD": sky.b}
        values["ERRTHETAWIN_J2000"] = sky.position_angle
    return values


def _derived(ellipses: Ellipses, measured: Measurements) -> Columns:
    values = {"FWHM_IMAGE": FWHM_PER_SIGMA * ellipses.size, "ELONGATION": ellipses.a / ellipses.b}
    values |= {name: measured.columns[name] + 1 for name in ("X_FIT", "Y_FIT")}
    values["SIZE_RATIO"] = ellipses.size / measured.psf.star.size
    if (zero_point := measured.settings.zero_point) is None:
        return values
    for kind in (name[5:] for name in measured.columns if name.startswith("FLUX_") and name != "FLUX_RADIUS"):
        flux = np.where(measured.columns[f"FLUX_{kind}"] > 0, measured.columns[f"FLUX_{kind}"], np.nan)
        values[f"MAG_{kind}"] = zero_point - 2.5 * np.log10(flux)
        values[f"MAGERR_{kind}"] = 2.5 / np.log(10) * measured.columns[f"FLUXERR_{kind}"] / flux
    return values
