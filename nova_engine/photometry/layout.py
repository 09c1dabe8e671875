"""The patches that a frame is fitted in: tiles, and one round each source that is too wide for its tile."""

from collections.abc import Iterator

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.tiles import Tile, tiles

TILE = 1024
STRIP = 32
"""In pixels. A strip of a tile's images fits in the cache of one core."""
_MARGIN_SIGMAS, _SMALLEST_MARGIN = 20, 40
"""A tile's margin, in the PSF's sigmas and in pixels. A source that needs more is fitted on a patch of its own."""
_NEEDED_SHARE = 0.5
"""A tile serves for a source if it shows this share of the source's reach on every side. That is 4 sigmas or more."""


class Layout:
    """The patches that a frame is fitted in, and the sources of each.

    `reach` is how far each source's window may extend, and the sources `apart` get a patch of their own in any case.
    """

    def __init__(self, sources: Ellipses, reach: Floats, apart: Mask, shape: tuple[int, ...], sigma: float) -> None:
        self.reach, self._margin = reach, max(_SMALLEST_MARGIN, round(_MARGIN_SIGMAS * sigma))
        self._tiles, sides = tiles(shape, TILE, self._margin), np.array(shape[::-1])
        self._centres = centres = np.rint(sources.centres).clip(0, sides - 1).astype(int)
        self._low, self._high = (centres - reach[:, None]).clip(0), np.minimum(centres + reach[:, None], sides)
        corner = centres // TILE * TILE
        room = self._margin + (1 - _NEEDED_SHARE) * reach[:, None]
        self.is_wide = apart | ~self._within(corner - room, corner + TILE + room)
        # In order of y, so that a tile finds its sources without going through them all.
        self._order = np.argsort(centres[:, 1], kind="stable")
        self._sorted_y, self._large = centres[self._order, 1], np.flatnonzero(reach > self._margin)

    def _within(self, low: Floats, high: Floats, rows: Integers | slice = slice(None)) -> Mask:
        return ((self._low[rows] >= low) & (self._high[rows] <= high)).all(1)

    def _centred_in(self, low: Integers, high: Integers) -> Integers:
        rows = self._order[slice(*np.searchsorted(self._sorted_y, [low[1], high[1]]))]
        return rows[(self._centres[rows, 0] >= low[0]) & (self._centres[rows, 0] < high[0])]

    def seen_by(self, tile: Tile) -> Integers:
        """Return the sources in a tile's view, and the wide ones that reach into it.

        They are in order along strips of the frame, so that each finds its pixels in the processor's cache.
        """
        low, high = np.array(tile.corner), np.array([tile.part[1].stop, tile.part[0].stop])
        large = self._large[((self._high[self._large] > low) & (self._low[self._large] < high)).all(1)]
        rows = np.union1d(self._centred_in(low, high), large[self.is_wide[large]])
        return rows[np.lexsort((self._centres[rows, 0], self._centres[rows, 1] // STRIP))]

    def wide_patches(self, wanted: Mask) -> Iterator[tuple[Tile, Integers]]:
        """Yield a patch round each wanted wide source, with those that it settles. One may serve for several."""
        left = np.flatnonzero(self.is_wide & wanted)
        left = left[np.argsort(-self.reach[left], kind="stable")]
        while len(left):
            (x, y), margin = self._centres[left[0]].tolist(), int(self.reach[left[0]]) + self._margin
            settled = self._within(np.array([x, y]) - margin, np.array([x, y]) + margin, left)
            yield Tile(x, y, (1, 1), margin), left[settled]
            left = left[~settled]

    def tile_patches(self) -> Iterator[tuple[Tile, Integers]]:
        """Yield each tile, with the sources that it settles."""
        for tile in self._tiles:
            rows = self._centred_in(np.array([tile.x, tile.y]), np.array([tile.x, tile.y]) + TILE)
            yield tile, rows[~self.is_wide[rows]]
