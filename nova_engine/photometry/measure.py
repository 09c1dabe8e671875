"""Every measurement of a frame's sources, tile by tile."""

from dataclasses import dataclass, replace

import numpy as np
from astropy.stats import mad_std

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.imaging.frame import Frame
from nova_engine.imaging.sky import Sky
from nova_engine.photometry.apertures import Columns, measure_apertures, weighted_errors
from nova_engine.photometry.fit import fit_patch
from nova_engine.photometry.patch import Patch
from nova_engine.photometry.psf import Psf
from nova_engine.photometry.psf_stars import measure_psf
from nova_engine.photometry.settings import Photometry

TILE, MARGIN = 1024, 64
WIDEST = 10.0
"""A source with a longer semi-axis has leaked into the sky's mesh. It gets a patch and a sky of its own, and no fit."""
FLUXES = ("FLUX_APER", "FLUXERR_APER", "FLUX_AUTO", "FLUXERR_AUTO", "FLUX_FIT", "FLUXERR_FIT")
_OTHERS = (
    "XWIN_IMAGE",
    "YWIN_IMAGE",
    "ERRAWIN_IMAGE",
    "ERRBWIN_IMAGE",
    "KRON_RADIUS",
    "FLUX_RADIUS",
    "SNR_WIN",
    "BACKGROUND",
)
_BOX = 4


@dataclass(frozen=True)
class Measurements:
    columns: Columns
    """Under their catalogue names, in the pixels' own unit, with 0-based positions."""
    psf: Psf
    settings: Photometry
    """With what the header added."""


def measure(
    frame: Frame, sky: Sky, sources: Ellipses, settings: Photometry, unlisted: Ellipses | None = None
) -> Measurements:
    """`unlisted` are doubtful or rejected detections. They are fitted too, so that no source takes in their light."""
    listed, sources = len(sources), Ellipses.join([sources, unlisted or Ellipses.of()])
    settings = settings.completed_from(frame.header)
    psf, wide = measure_psf(frame, sky, sources, settings), sources.a > WIDEST
    columns: Columns = {name: np.full(len(sources), np.nan) for name in (*FLUXES, *_OTHERS)}
    columns["FLAGS"] = np.zeros(len(sources), np.int16)
    height, width = frame.pixels.shape
    # A centre a hair's breadth off the frame still belongs to a tile.
    places = replace(sources, x=sources.x.clip(0, width - 1), y=sources.y.clip(0, height - 1))
    work = [(tile, np.flatnonzero(tile.holds(places, MARGIN) & ~wide)) for tile in tiles((height, width), TILE, MARGIN)]
    work += [
        (Tile(round(places.x[row]), round(places.y[row]), (1, 1), round(8 * sources.a[row])), np.array([row]))
        for row in np.flatnonzero(wide)
    ]
    for tile, rows in work:
        real = np.flatnonzero(rows < listed)
        own = real[(tile.holds(places[rows]) | wide[rows])[real]]
        if len(own):
            for name, values in _measure_tile(frame, sky, tile, sources[rows], len(real), own, psf, settings).items():
                columns[name][rows[own]] = values
    columns |= {name: columns[name] * sky.unit for name in FLUXES}
    return Measurements({name: values[:listed] for name, values in columns.items()}, psf, settings)


def _measure_tile(
    frame: Frame, sky: Sky, tile: Tile, sources: Ellipses, listed: int, own: Integers, psf: Psf, settings: Photometry
) -> Columns:
    """Of the rows `own`, which are among the first `listed` of the sources that the tile sees."""
    patch, pixels = Patch.of(frame, sky, tile.part, settings), tile.cut(frame.pixels)
    sources = sources.shifted(-tile.corner[0], -tile.corner[1])
    if sources.a[0] > WIDEST:
        patch = _with_flat_sky(patch, pixels, sources, sky.unit or 1.0)
        model, fitted = np.zeros_like(patch.light), {}
        noise_factor = _noise_factor(patch.light, patch.variance)
    else:
        fit = fit_patch(patch, sources, psf)
        model, noise_factor = fit.model, _noise_factor(patch.light - fit.model, patch.variance)
        error = fit.flux_error(patch.variance * noise_factor**2 + patch.per_light * model.clip(0))
        fitted = {
            "FLUX_FIT": np.where(error > 0, fit.flux, np.nan)[own],
            "FLUXERR_FIT": np.where(error > 0, error, np.nan)[own],
        }
    columns = measure_apertures(patch, model, sources[:listed], own, psf, settings.aperture)
    for kind in ("APER", "AUTO"):
        photons = patch.per_light * columns[f"FLUX_{kind}"].clip(0)
        columns[f"FLUXERR_{kind}"] = np.sqrt((noise_factor * columns[f"FLUXERR_{kind}"]) ** 2 + photons)
    for name, corner in zip(("XWIN_IMAGE", "YWIN_IMAGE"), tile.corner, strict=True):
        columns[name] += corner
    level = sources[own].values_in(pixels) - sources[own].values_in(patch.light).astype(float) * sky.unit
    return columns | fitted | weighted_errors(patch, sources[own], noise_factor) | {"BACKGROUND": level}


def _with_flat_sky(patch: Patch, pixels: Floats, source: Ellipses, unit: float) -> Patch:
    """The median beyond five sigma; or of the outermost tenth of the pixels, if the source fills the frame."""
    known = ~np.isnan(patch.light)
    y, x = np.nonzero(known[::3, ::3])
    if not len(x):
        return patch
    radius = np.hypot(*source.along_axes(np.zeros(len(x), int), 3 * x, 3 * y))
    level = np.median(pixels[3 * y, 3 * x][radius >= min(5, np.quantile(radius, 0.9))].astype(float))
    return replace(patch, light=np.where(known, (pixels - level) / unit, np.nan).astype(np.float32))


def _noise_factor(residual: Floats, variance: Floats) -> float:
    """How much more sums of pixels scatter than white noise would: resampling and undetected sources both add."""
    height, width = (side // _BOX for side in residual.shape)
    chi = (residual / np.sqrt(variance + 1e-12))[: height * _BOX, : width * _BOX]
    sums = chi.reshape(height, _BOX, width, _BOX).sum((1, 3))
    mixed = sums[2:, 2:] + sums[:-2, :-2] - sums[2:, :-2] - sums[:-2, 2:]
    mixed = mixed[~np.isnan(mixed)]
    return max(1.0, float(mad_std(mixed)) / (2 * _BOX)) if mixed.size > 50 else 1.0
