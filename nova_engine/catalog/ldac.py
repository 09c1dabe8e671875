"""FITS_LDAC, which SCAMP and PSFEx read."""

import numpy as np
from astropy.io import fits
from astropy.table import Table

from nova_engine.background.sky import measure_sky
from nova_engine.catalog.columns import column
from nova_engine.catalog.table import fits_safe
from nova_engine.errors import NovaError
from nova_engine.geometry.windows import Window
from nova_engine.io.frame import Frame
from nova_engine.io.hdus import reading

VIGNETTE_SIDE, NO_DATA = 35, -1e30
_BLOCK = 2880
_STRUCTURAL = ("SIMPLE", "XTENSION", "BITPIX", "NAXIS", "NAXIS1", "NAXIS2")


def ldac_hdus(table: Table, frame: Frame) -> list[fits.BinTableHDU]:
    """Return the image's header as one cell of a table, and the sources with their stamps."""
    if "FLUX_AUTO" not in table.colnames:
        raise NovaError("FITS_LDAC needs the photometry.")
    noise = measure_sky(frame.good_pixels).typical_noise
    height, width = frame.pixels.shape
    header = fits.Header({"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": width, "NAXIS2": height})
    with reading(frame.path):
        header.extend(card for card in frame.header.cards if card.keyword not in _STRUCTURAL)
        header.update(SEXGAIN=table.meta.get("GAIN", 0.0), SEXBKDEV=noise, SEXBKGND=0.0)
        cards = header.tostring(padding=False).encode("ascii", "replace")

    objects = Table(fits_safe(table), meta={}, copy=False)
    objects.add_column(column("VIGNET", _vignettes(table, frame), table["FLUX_AUTO"].unit))
    for name in objects.colnames:  # Both programs take SExtractor's types for granted: only positions are double.
        if objects[name].dtype == float and not name.startswith(("XWIN", "YWIN", "ALPHA", "DELTA")):
            objects[name] = objects[name].astype(np.float32)
    sources = fits.table_to_hdu(objects)
    sources.name = "LDAC_OBJECTS"
    return [_as_one_cell(cards), sources]


def _as_one_cell(cards: bytes) -> fits.BinTableHDU:
    """Make the header's HDU from raw bytes, since astropy pads cards with nulls, on which both programs crash."""
    cell = fits.Column("Field Header Card", f"{len(cards)}A", dim=f"(80, {len(cards) // 80})")
    header = fits.BinTableHDU.from_columns([cell], nrows=1, name="LDAC_IMHEAD").header
    return fits.BinTableHDU.fromstring(header.tostring().encode() + cards + bytes(-len(cards) % _BLOCK))


def _vignettes(table: Table, frame: Frame) -> np.ndarray:
    corners = np.rint([table["X_IMAGE"], table["Y_IMAGE"]]).astype(int).T - 1 - VIGNETTE_SIDE // 2
    stamps = np.empty((len(table), VIGNETTE_SIDE, VIGNETTE_SIDE), np.float32)
    for stamp, (left, bottom), level in zip(stamps, corners, table["BACKGROUND"], strict=True):
        stamp[:] = Window(left, bottom, VIGNETTE_SIDE).pixels(frame.good_pixels) - level
    return np.nan_to_num(stamps, copy=False, nan=NO_DATA, posinf=NO_DATA, neginf=NO_DATA)
