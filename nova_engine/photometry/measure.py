"""Every measurement of a frame's sources, tile by tile."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from nova_engine.background.sky import Sky
from nova_engine.geometry.ellipses import Ellipses, Integers, Mask
from nova_engine.geometry.matching import points_inside
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.io.frame import Frame
from nova_engine.parallel import in_threads
from nova_engine.photometry.apertures import SMALLEST_KRON, Columns
from nova_engine.photometry.flags import Flag
from nova_engine.photometry.psf_stars import measure_psf
from nova_engine.photometry.settings import Photometry
from nova_engine.photometry.tile import TilePhotometry
from nova_engine.psf.model import Psf
from nova_engine.sources import Sources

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


@dataclass(frozen=True)
class Measurements:
    columns: Columns
    """Under their catalogue names, in the pixels' own unit, with 0-based positions."""
    psf: Psf
    settings: Photometry
    """With what the header added."""


def measure(
    frame: Frame, sky: Sky, sources: Ellipses, settings: Photometry, unlisted: Sources | None = None
) -> Measurements:
    """`unlisted` are doubtful or rejected detections. They are fitted too, so that no source takes in their light."""
    settings = settings.completed_from(frame.header)
    photometry = TilePhotometry(frame, sky, settings, measure_psf(frame, sky, sources, settings))
    listed = len(sources)
    unlisted = unlisted or Sources.empty()
    sources = Ellipses.join([sources, unlisted])
    # What is probably not there gets no pixels of its own in the apertures, and sets no flag.
    is_real = np.append(np.ones(listed, bool), unlisted.score > 0.5)
    is_wide = sources.a > WIDEST
    columns: Columns = {name: np.full(len(sources), np.nan) for name in (*FLUXES, *_OTHERS)}
    columns["FLAGS"] = np.zeros(len(sources), np.int16)
    places = _Places(sources, frame.pixels.shape)

    def on_tile(tile: Tile) -> tuple[Integers, Columns]:
        rows = places.seen_by(tile)
        rows = rows[~is_wide[rows]]
        rows = rows[np.argsort(~is_real[rows], kind="stable")]
        own = np.flatnonzero(tile.holds(places.on_frame[rows]) & is_real[rows])
        return rows[own], photometry.together(tile, sources[rows], int(is_real[rows].sum()), own) if len(own) else {}

    def on_its_own(row: int) -> tuple[Integers, Columns]:
        x, y = np.rint(places.on_frame[[row]].centres[0]).astype(int).tolist()
        others = places.seen_by(tile := Tile(x, y, (1, 1), round(8 * sources.a[row])))
        others = others[columns["FLUX_FIT"][others] > 0]
        return np.array([row]), photometry.alone(tile, sources[[row]], sources[others], columns["FLUX_FIT"][others])

    # The wide ones come second, so that the sources on them have been fitted and can be taken off.
    for rows, measured in chain(
        in_threads(on_tile, tiles(frame.pixels.shape, TILE, MARGIN)),
        map(on_its_own, np.flatnonzero(is_wide[:listed]).tolist()),
    ):
        for name, values in measured.items():
            columns[name][rows] = values
    columns["FLAGS"][_touching_the_wide(sources, is_wide & is_real, is_real)] |= Flag.NEIGHBOURS | Flag.BLENDED
    for name in FLUXES:
        columns[name] *= sky.unit
    return Measurements({name: values[:listed] for name, values in columns.items()}, photometry.psf, settings)


class _Places:
    """The sources in order of y, so that a tile finds its own without going through them all."""

    def __init__(self, sources: Ellipses, shape: tuple[int, ...]) -> None:
        # A centre a hair's breadth off the frame still belongs to a tile.
        self.on_frame = replace(sources, x=sources.x.clip(0, shape[1] - 1), y=sources.y.clip(0, shape[0] - 1))
        self._order = np.argsort(self.on_frame.y, kind="stable")

    def seen_by(self, tile: Tile) -> Integers:
        limits = tile.y - tile.margin - 1, tile.y + tile.shape[0] + tile.margin
        rows = self._order[slice(*np.searchsorted(self.on_frame.y, limits, sorter=self._order))]
        return rows[tile.holds(self.on_frame[rows], tile.margin)]


def _touching_the_wide(sources: Ellipses, wide: Mask, is_real: Mask) -> Integers:
    if not wide.any():
        return np.empty(0, int)
    holder, held, _ = points_inside(sources[wide].grown(SMALLEST_KRON), sources.centres)
    holder = np.flatnonzero(wide)[holder]
    return np.array([holder, held])[:, (holder != held) & is_real[held]].ravel()
