"""Simulated fields as FITS files, with their truth."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.simulation.field import simulate_field
from nova_engine.simulation.presets import PRESETS

REQUIRED_SNR, EDGE = 5.0, 4


def simulate(path: Path, kind: str | None = None, size: int = 512, seed: int = 0) -> Table:
    """Write a field of a preset kind, or of any kind, with a made-up WCS. Return its truth, at 0-based positions."""
    if kind and kind not in PRESETS:
        raise NovaError(f"There is no kind of field '{kind}'. Choose from: {', '.join(PRESETS)}.")
    field = simulate_field(np.random.default_rng(seed), size, PRESETS[kind] if kind else None)
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---TAN", "DEC--TAN"], [150.0, 2.0], [(size + 1) / 2] * 2
    wcs.wcs.cdelt = np.array([-0.3, 0.3]) / 3600
    header = wcs.to_header()
    header["OBJECT"] = f"Simulated by Nova: {kind or 'any kind'}, seed {seed}"
    with replacing(path) as scratch:
        fits.writeto(scratch, field.pixels, header)
    near = field.sources.on_frame(field.pixels.shape, margin=EDGE)
    sources, snr = field.sources[near], field.snr[near]
    required = (snr >= REQUIRED_SNR) & sources.on_frame(field.pixels.shape, margin=-EDGE - 0.5)
    columns = {"x": sources.x, "y": sources.y, "a": sources.a, "b": sources.b, "theta": np.degrees(sources.theta)}
    return Table(
        columns
        | {
            "snr": snr,
            "radius": np.maximum(sources.size, 1.5),
            "required": required.astype(int),
            "kind": np.where(field.is_star[near], "star", "galaxy"),
        }
    )
