"""Every measurement of a frame's sources, tile by tile."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from astropy.stats import mad_std

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.matching import points_inside
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.imaging.frame import Frame
from nova_engine.imaging.sky import Sky
from nova_engine.parallel import in_threads
from nova_engine.photometry.apertures import SMALLEST_KRON, Columns, measure_apertures, weighted_errors
from nova_engine.photometry.fit import fit_patch
from nova_engine.photometry.flags import Flag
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
    settings = settings.completed_from(frame.header)
    psf, listed = measure_psf(frame, sky, sources, settings), len(sources)
    sources = Ellipses.join([sources, unlisted or Ellipses.of()])
    # What is probably not there gets no pixels of its own in the apertures, and sets no flag.
    is_real, wide = (np.arange(len(sources)) < listed) | (sources.score > 0.5), sources.a > WIDEST
    columns: Columns = {name: np.full(len(sources), np.nan) for name in (*FLUXES, *_OTHERS)}
    columns["FLAGS"] = np.zeros(len(sources), np.int16)
    height, width = frame.pixels.shape
    # A centre a hair's breadth off the frame still belongs to a tile.
    places = replace(sources, x=sources.x.clip(0, width - 1), y=sources.y.clip(0, height - 1))

    def on_tile(tile: Tile) -> tuple[Integers, Columns]:
        rows = np.flatnonzero(tile.holds(places, MARGIN) & ~wide)
        rows = rows[np.lexsort((places.x[rows], places.y[rows] // 16, ~is_real[rows]))]  # Neighbours share the cache.
        own = np.flatnonzero(tile.holds(places[rows]) & is_real[rows])
        if not len(own):
            return own, {}
        patch, local = Patch.of(frame, sky, tile.part, settings), sources[rows].shifted(*np.negative(tile.corner))
        fit = fit_patch(patch, local, psf)
        factor = _noise_factor(patch.light - fit.model, patch.variance)
        error = fit.flux_error(patch.variance * factor**2 + patch.per_light * fit.model.clip(0))
        fitted = {"FLUX_FIT": fit.flux, "FLUXERR_FIT": error}
        measured = _apertures(patch, fit.model, local[is_real[rows]], own, psf, settings, factor)
        measured |= {name: np.where(error > 0, values, np.nan)[own] for name, values in fitted.items()}
        return rows[own], _placed(measured, tile, frame, patch, local[own], sky.unit)

    def on_its_own(row: int) -> tuple[Integers, Columns]:
        tile = Tile(round(places.x[row]), round(places.y[row]), (1, 1), round(8 * sources.a[row]))
        local, flux = sources.shifted(*np.negative(tile.corner)), np.nan_to_num(columns["FLUX_FIT"])
        bare = _with_flat_sky(
            Patch.of(frame, sky, tile.part, settings), tile.cut(frame.pixels), local[[row]], sky.unit or 1
        )
        others = tile.holds(places, tile.margin) & (flux > 0)
        patch = replace(
            bare,
            light=bare.light - psf.profiles(psf.shaping(local[others]), bare.light.shape).image(flux[others]),
        )
        factor = _noise_factor(patch.light, patch.variance)
        measured = _apertures(patch, np.zeros_like(patch.light), local[[row]], np.array([0]), psf, settings, factor)
        return np.array([row]), _placed(measured, tile, frame, bare, local[[row]], sky.unit)

    # The wide ones come second, so that the sources on them have been fitted and can be taken off.
    for rows, measured in chain(
        in_threads(on_tile, tiles((height, width), TILE, MARGIN)),
        map(on_its_own, np.flatnonzero(wide[:listed]).tolist()),
    ):
        for name, values in measured.items():
            columns[name][rows] = values
    columns["FLAGS"][_touching_the_wide(sources, wide & is_real, is_real)] |= Flag.NEIGHBOURS | Flag.BLENDED
    columns |= {name: columns[name] * sky.unit for name in FLUXES}
    return Measurements({name: values[:listed] for name, values in columns.items()}, psf, settings)


def _apertures(
    patch: Patch, model: Floats, sources: Ellipses, own: Integers, psf: Psf, settings: Photometry, noise_factor: float
) -> Columns:
    columns = measure_apertures(patch, model, sources, own, psf, settings.aperture)
    for kind in ("APER", "AUTO"):
        photons = patch.per_light * columns[f"FLUX_{kind}"].clip(0)
        columns[f"FLUXERR_{kind}"] = np.sqrt((noise_factor * columns[f"FLUXERR_{kind}"]) ** 2 + photons)
    return columns | weighted_errors(patch, sources[own], noise_factor)


def _placed(columns: Columns, tile: Tile, frame: Frame, patch: Patch, sources: Ellipses, unit: float) -> Columns:
    """With the frame's own positions, and the sky that the patch has had taken off."""
    places = (sources.shifted(side * sources.a, 0) for side in (0, -3, 3, -6, 6))
    levels = np.array(
        [
            place.values_in(tile.cut(frame.pixels)) - place.values_in(patch.light).astype(float) * unit
            for place in places
        ]
    )
    # Beside the source, where its own pixel is blank.
    level = levels[np.isfinite(levels).argmax(0), range(len(sources))]
    return columns | {
        "XWIN_IMAGE": columns["XWIN_IMAGE"] + tile.corner[0],
        "YWIN_IMAGE": columns["YWIN_IMAGE"] + tile.corner[1],
        "BACKGROUND": level,
    }


def _touching_the_wide(sources: Ellipses, wide: Mask, is_real: Mask) -> Integers:
    holder, held, _ = points_inside(sources[wide].grown(SMALLEST_KRON), sources.centres)
    holder = np.flatnonzero(wide)[holder]
    return np.array([holder, held])[:, (holder != held) & is_real[held]].ravel()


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
    sums = chi.reshape(height, _BOX, width * _BOX).sum(1).reshape(height, width, _BOX).sum(2)
    mixed = sums[2:, 2:] + sums[:-2, :-2] - sums[2:, :-2] - sums[:-2, 2:]
    mixed = mixed[~np.isnan(mixed)]
    return max(1.0, float(mad_std(mixed)) / (2 * _BOX)) if mixed.size > 50 else 1.0
