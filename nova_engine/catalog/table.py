"""Ellipses and their measurements as a catalogue, in SExtractor's conventions: 1-based positions, and degrees."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import numpy as np
from astropy.table import Table, vstack

from nova_engine.catalog.columns import COLUMNS, FLUX, column, flux_unit
from nova_engine.catalog.sky import on_sky
from nova_engine.geometry.ellipses import FWHM_PER_SIGMA, Ellipses
from nova_engine.io.frame import Frame
from nova_engine.io.hdus import card
from nova_engine.photometry.apertures import Columns
from nova_engine.photometry.measure import Measurements
from nova_engine.sources import Sources

Cards = dict[str, str | float]
_NETWORK_SCATTER = 0.05
"""In pixels: the most that the detector's centre adds to the error of a centroid."""


def catalog_table(
    frame: Frame, ellipses: Sources, measured: Measurements | None = None, **provenance: str | float
) -> Table:
    """`provenance` becomes header cards."""
    values: Columns = {
        "NUMBER": np.arange(1, len(ellipses) + 1, dtype=np.int32),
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
    return Table([column(name, values[name], unit) for name in COLUMNS if name in values], meta=meta, copy=False)


def stacked(tables: list[Table], name: str, values: list[int] | list[str]) -> Table:
    """One catalogue of several, with a column that tells them apart. Cards that differ go into HISTORY."""
    for table, value in zip(tables, values, strict=True):
        table.add_column(column(name, np.full(len(table), value)))
    for key in (key for key, (unit, _) in COLUMNS.items() if unit == FLUX):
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
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def folder_hash(image: Path) -> str:
    """Tells images of one name apart, and gives away no folder's name."""
    return short_hash(str(image.resolve().parent))


def header_text(text: str) -> str:
    """A header holds printable ASCII only, so other characters are percent-encoded."""
    return quote(text, " =+,()/", errors="surrogateescape")


@cache
def _versions() -> Cards:
    libraries = {"ASTROPYV": "astropy", "SEPV": "sep", "TORCHV": "torch"}
    return {"CREATOR": f"Nova {version('napari-nova')}", **{key: version(name) for key, name in libraries.items()}}


def _provenance(frame: Frame) -> Cards:
    cards: Cards = {"EXTNAME": "CATALOG", "IMAGE": header_text(frame.path.name), "IMAGEHDU": frame.hdu}
    if frame.path.name:
        cards |= {"IMAGESUM": frame.checksum, "IMAGEDIR": folder_hash(frame.path)}
    if bunit := card(frame.header, "BUNIT"):
        cards["IMAGEUNI"] = header_text(str(bunit))
    if frame.planes > 1:
        cards["IMAGEPLN"] = frame.plane + 1
    if frame.companions:
        cards["WEIGHTS"] = header_text(", ".join(frame.companions))
    return {**cards, **_versions()}


def _settings(measured: Measurements) -> Cards:
    settings, psf = measured.settings, measured.psf
    cards: dict[str, float | None] = {
        "GAIN": settings.gain,
        "MAGZERO": settings.zero_point,
        "SATURATE": settings.saturation,
    }
    cards |= {
        "APERTURE": settings.aperture,
        "PSFSTARS": psf.stars,
        "PSFFWHM": round(FWHM_PER_SIGMA * float(psf.star.size[0]), 3),
    }
    return {key: value for key, value in cards.items() if value is not None}


def _centroids(frame: Frame, ellipses: Ellipses, measured: Columns) -> Columns:
    x, y = measured["XWIN_IMAGE"], measured["YWIN_IMAGE"]
    errors = Ellipses.of(x, y, measured["ERRAWIN_IMAGE"], measured["ERRBWIN_IMAGE"], ellipses.theta)
    xx, yy, _ = errors.moments
    values = {"XWIN_IMAGE": x + 1, "YWIN_IMAGE": y + 1, "ERRX2WIN_IMAGE": xx, "ERRY2WIN_IMAGE": yy}
    values |= {"ERRAWIN_IMAGE": errors.a, "ERRBWIN_IMAGE": errors.b, "ERRTHETAWIN_IMAGE": np.degrees(errors.theta)}
    values["ERRX2_IMAGE"] = xx + np.minimum(abs(ellipses.x - x), _NETWORK_SCATTER) ** 2
    values["ERRY2_IMAGE"] = yy + np.minimum(abs(ellipses.y - y), _NETWORK_SCATTER) ** 2
    if frame.wcs is not None:
        sky = on_sky(frame.wcs, errors)
        values |= {"ALPHAWIN_J2000": sky.ra, "DELTAWIN_J2000": sky.dec, "ERRAWIN_WORLD": sky.a, "ERRBWIN_WORLD": sky.b}
        values["ERRTHETAWIN_J2000"] = sky.position_angle
    return values


def _derived(ellipses: Ellipses, measured: Measurements) -> Columns:
    values = {"FWHM_IMAGE": FWHM_PER_SIGMA * ellipses.size, "ELONGATION": ellipses.a / ellipses.b}
    values["SIZE_RATIO"] = ellipses.size / measured.psf.star.size
    if (zero_point := measured.settings.zero_point) is None:
        return values
    for kind in ("APER", "AUTO", "FIT"):
        flux = np.where(measured.columns[f"FLUX_{kind}"] > 0, measured.columns[f"FLUX_{kind}"], np.nan)
        values[f"MAG_{kind}"] = zero_point - 2.5 * np.log10(flux)
        values[f"MAGERR_{kind}"] = 2.5 / np.log(10) * measured.columns[f"FLUXERR_{kind}"] / flux
    return values
