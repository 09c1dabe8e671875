"""What is left of a frame once its sources are fitted and subtracted, and the peaks in it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, ndimage

from nova_engine.background.arrays import HOST
from nova_engine.background.mesh import cell_side, cells_of
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.parallel import in_threads
from nova_engine.psf.table import Psf

_TILE, _FILTER_FLUX = 960, 0.85
"""The matched filter is cut off where it holds this share of a star's flux. The rest adds next to no S/N."""
_LEAST_SCATTER = 0.3
"""Confusion makes the sky look noisier than the residual is, but not by more than this factor."""
_CELL_SIGMAS, _SAMPLES_ACROSS = 24, 16
"""The local scatter is measured in cells this many of the PSF's sigmas wide, on this many pixels across each."""
_STRIP_CELLS = 16
"""This many rows of cells are worked on at once, so that a large frame needs no further copy."""


@dataclass(frozen=True)
class Residual:
    """A residual image, and the same filtered with the PSF."""

    pixels: Floats
    """Over each pixel's noise, with NaN where a pixel is unusable."""
    snr: Floats
    """The S/N that one more star would have at each pixel, against the scatter of the whole frame's residual."""
    correlation: float
    """That scatter, in multiples of what white noise would give."""
    scatter: Floats
    """The scatter of `snr` in each cell. It is above 1 on a nebula, and among sources that are fitted poorly."""
    cell: tuple[int, int]

    @classmethod
    def of(cls, residual_snr: Floats, psf: Psf) -> Self:
        """Filter a residual that is given over each pixel's noise, with NaN where it is unusable."""
        snr = _filtered(residual_snr, psf)
        height, width = (cell_side(side, round(_CELL_SIGMAS * psf.star.size[0])) for side in snr.shape)
        step = max(1, min(height, width) // _SAMPLES_ACROSS)
        height, width = (step * -(-side // step) for side in (height, width))

        def in_strip(first: int) -> Floats:
            part = slice(first, first + _STRIP_CELLS * height, step), slice(None, None, step)
            sample = np.where(np.isnan(residual_snr[part]), np.nan, snr[part])
            return _lower_scatter(cells_of(sample, height // step, width // step, HOST))

        strips = in_threads(in_strip, range(0, len(snr), _STRIP_CELLS * height))
        scatter = np.concatenate(list(strips)).reshape(-(-len(snr) // height), -1)
        typical = max(float(np.median(scatter[scatter > 0])), _LEAST_SCATTER) if (scatter > 0).any() else 1.0
        snr /= typical
        scatter = ndimage.uniform_filter(np.nan_to_num(scatter / typical, nan=1), 3, mode="nearest")
        return cls(residual_snr, snr, typical, scatter, (height, width))

    def snr_at(self, places: Ellipses) -> Floats:
        return places.values_in(self.snr).astype(float)

    def scatter_at(self, places: Ellipses) -> Floats:
        row, column = (places.centres[:, ::-1] // self.cell).clip(0, np.array(self.scatter.shape) - 1).astype(int).T
        return self.scatter[row, column]

    def peaks(self, least: float) -> tuple[Floats, Floats]:
        """Return the (x, y) and the S/N of each local maximum that is above `least` times the local scatter."""
        inner, strip = self.snr[1:-1, 1:-1], _STRIP_CELLS * self.cell[0]

        def high_pixels(first: int) -> Integers:
            return np.add(np.argwhere(inner[first : first + strip] > least), (first, 0))

        y, x = np.concatenate(list(in_threads(high_pixels, range(0, len(inner) + 1, strip)))).T
        steps = np.arange(3)
        around = self.snr[y[:, None, None] + steps[:, None], x[:, None, None] + steps].astype(float)
        height = around[:, 1, 1]
        chosen = (around.reshape(-1, 9).argmax(1) == 4) & (height > least * self.scatter_at(Ellipses.of(x, y)))
        # The vertex of a parabola through three pixels, along each axis.
        before, middle, after = np.array([around[chosen, 1], around[chosen, :, 1]]).T
        offset = (after - before) / (2 * (2 * middle - before - after).clip(1e-6))
        return np.column_stack([x, y])[chosen] + 1 + offset, height[chosen]


def _lower_scatter(cells: Floats) -> Floats:
    """Return the scatter in each cell, from the lower half of its values, since missed sources widen the upper half."""
    values = np.sort(cells.reshape(len(cells), -1))
    known = np.count_nonzero(~np.isnan(values), axis=1)
    low, median = (values[range(len(values)), (share * known).astype(int)] for share in (0.16, 0.5))
    return median - low


def _filtered(image: Floats, psf: Psf) -> Floats:
    """Correlate an image with the PSF, scaled so that white noise keeps its scatter."""
    radius = int(np.ceil(min(psf.radius_holding(_FILTER_FLUX), 6 * psf.star.a[0] + 6))) + 1
    kernel = psf.image_at(image.shape[1] // 2, len(image) // 2, radius)[::-1, ::-1].astype(np.float32)
    kernel /= np.linalg.norm(kernel)
    radius = len(kernel) // 2
    shape = [fft.next_fast_len(min(side, _TILE + 2 * radius) + 2 * radius, real=True) for side in image.shape]
    spectrum, filtered = fft.rfft2(kernel, shape), np.empty_like(image)

    def work(tile: Tile) -> None:
        part = tile.cut(image)
        whole = fft.irfft2(fft.rfft2(np.where(np.isnan(part), 0, part), shape) * spectrum, shape)
        tile.paste(whole[radius:, radius:], filtered)

    list(in_threads(work, tiles(image.shape, _TILE, radius)))
    return filtered
