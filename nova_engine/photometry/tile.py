"""Measuring the sources of one tile."""

from dataclasses import dataclass, replace

import numpy as np
from astropy.stats import mad_std

from nova_engine.background.sky import Sky
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.tiles import Tile
from nova_engine.io.frame import Frame
from nova_engine.photometry.apertures import Columns, measure_apertures, weighted_errors
from nova_engine.photometry.fit import fit_patch
from nova_engine.photometry.flags import Flag
from nova_engine.photometry.old_patch import Patch
from nova_engine.photometry.settings import Photometry
from nova_engine.psf.model import Psf

_BOX = 4


@dataclass(frozen=True)
class TilePhotometry:
    """Takes and gives the frame's own positions. Fluxes are in the sky's `unit`."""

    frame: Frame
    sky: Sky
    settings: Photometry
    psf: Psf

    def together(self, tile: Tile, sources: Ellipses, real: int, own: Integers) -> Columns:
        """Of the rows `own`, from a fit of all. The first `real` sources keep their pixels out of others' apertures."""
        patch = Patch.of(self.frame, self.sky, tile.part, self.settings)
        sources = tile.local(sources)
        fit = fit_patch(patch, sources, self.psf)
        factor = _noise_factor(patch.light - fit.model, patch.variance)
        error = fit.flux_error(patch.variance * factor**2 + patch.per_light * fit.model.clip(0))
        columns = self._apertures(patch, fit.model, sources[:real], own, factor)
        for name, values in (("FLUX_FIT", fit.flux), ("FLUXERR_FIT", error)):
            columns[name] = np.where(error > 0, values, np.nan)[own]
        local_sky = np.broadcast_to(fit.sky, fit.model.shape)
        columns["FLAGS"][_on_uneven_sky(columns, sources[own], local_sky)] |= Flag.NEIGHBOURS
        return self._placed(columns, tile, patch, sources[own])

    def alone(self, tile: Tile, source: Ellipses, others: Ellipses, their_flux: Floats) -> Columns:
        """Of one wide source, on a flat sky and with the others taken off."""
        source = tile.local(source)
        bare = Patch.of(self.frame, self.sky, tile.part, self.settings)
        bare = _with_flat_sky(bare, tile.cut(self.frame.pixels), source, self.sky.unit or 1)
        theirs = self.psf.profiles(self.psf.shaping(tile.local(others)), bare.light.shape).image(their_flux)
        patch = replace(bare, light=bare.light - theirs)
        factor = _noise_factor(patch.light, patch.variance)
        columns = self._apertures(patch, np.zeros_like(patch.light), source, np.array([0]), factor)
        return self._placed(columns, tile, bare, source)

    def _apertures(self, patch: Patch, model: Floats, sources: Ellipses, own: Integers, noise_factor: float) -> Columns:
        columns = measure_apertures(patch, model, sources, own, self.psf, self.settings.aperture)
        for kind in ("APER", "AUTO"):
            photons = patch.per_light * columns[f"FLUX_{kind}"].clip(0)
            columns[f"FLUXERR_{kind}"] = np.sqrt((noise_factor * columns[f"FLUXERR_{kind}"]) ** 2 + photons)
        return columns | weighted_errors(patch, sources[own], noise_factor)

    def _placed(self, columns: Columns, tile: Tile, patch: Patch, sources: Ellipses) -> Columns:
        """With the frame's own positions, and the sky that the patch has had taken off."""
        pixels, unit = tile.cut(self.frame.pixels), self.sky.unit
        places = (sources.shifted(side * sources.a, 0) for side in (0, -3, 3, -6, 6))
        levels = np.array([at.values_in(pixels) - at.values_in(patch.light).astype(float) * unit for at in places])
        return columns | {
            "XWIN_IMAGE": columns["XWIN_IMAGE"] + tile.corner[0],
            "YWIN_IMAGE": columns["YWIN_IMAGE"] + tile.corner[1],
            # Beside the source, where its own pixel is blank.
            "BACKGROUND": levels[np.isfinite(levels).argmax(0), range(len(sources))],
        }


def _with_flat_sky(patch: Patch, pixels: Floats, source: Ellipses, unit: float) -> Patch:
    """The median beyond five sigma; or of the outermost tenth of the pixels, if the source fills the frame."""
    known = ~np.isnan(patch.light)
    y, x = np.nonzero(known[::3, ::3])
    if not len(x):
        return patch
    radius = np.hypot(*source.along_axes(np.zeros(len(x), int), 3 * x, 3 * y))
    level = np.median(pixels[3 * y, 3 * x][radius >= min(5, np.quantile(radius, 0.9))].astype(float))
    return replace(patch, light=np.where(known, (pixels - level) / unit, np.nan).astype(np.float32))


def _on_uneven_sky(columns: Columns, sources: Ellipses, local_sky: Floats) -> Mask:
    """Where light that the sky's mesh is too coarse for, a nebula's or a dark margin's, biases the Kron flux."""
    bias = np.pi * (columns["KRON_RADIUS"] * sources.size) ** 2 * sources.values_in(local_sky)
    return abs(bias) > np.maximum(0.25 * abs(columns["FLUX_AUTO"] - bias), 3 * columns["FLUXERR_AUTO"])


def _noise_factor(residual: Floats, variance: Floats) -> float:
    """How much more sums of pixels scatter than white noise would: resampling and undetected sources both add."""
    height, width = (side // _BOX for side in residual.shape)
    chi = (residual / np.sqrt(variance + 1e-12))[: height * _BOX, : width * _BOX]
    sums = chi.reshape(height, _BOX, width * _BOX).sum(1).reshape(height, width, _BOX).sum(2)
    mixed = sums[2:, 2:] + sums[:-2, :-2] - sums[2:, :-2] - sums[:-2, 2:]
    mixed = mixed[~np.isnan(mixed)]
    return max(1.0, float(mad_std(mixed)) / (2 * _BOX)) if mixed.size > 50 else 1.0
