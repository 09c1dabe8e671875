"""One fit of a whole frame: every star and galaxy, and the sky."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.parallel import in_threads
from nova_engine.photometry.patch import Patch
from nova_engine.photometry.patch_fit import PatchFit
from nova_engine.photometry.profiles import Profiles, saturated_stars
from nova_engine.photometry.windows import reach_of

TILE = 1024
_MARGIN_SIGMAS, _SMALLEST_MARGIN = 20, 40
"""A tile's margin, in the PSF's sigmas and in pixels. A source that needs more is fitted on a patch of its own."""

ImageName = Literal["model", "sky", "residual", "residual_snr"]


@dataclass(frozen=True)
class Scene:
    """The result of `fit_scene`, with a row for each source, in the unit of the frame's pixels.

    Attributes
    ----------
    profiles : Profiles
        The fitted centres, shapes and total fluxes. A flux is NaN if its source has no usable pixel.
    flux_error : array
        It allows for the source's own shape and position, its neighbours and the sky's level.
    position_error : array
        Along each axis, in pixels. It is 0 for a position that was held.
    chi2 : array
        The reduced chi-squared under the source's profile. About 1 is a good fit.
    spread, spread_error : array
        How much wider than a star the source is. It is 0 for a star, the ratio of the source's own variance to the
        PSF's while that is small, and about 2 for a very wide source.
    sky : array
        The sky's level at the source.
    images : dict
        Those that were asked for, by name.
    """

    profiles: Profiles
    flux_error: Floats
    position_error: Floats
    chi2: Floats
    spread: Floats
    spread_error: Floats
    sky: Floats
    images: dict[ImageName, Floats]

    @property
    def flux(self) -> Floats:
        return self.profiles.flux


@dataclass(frozen=True)
class FittedPatch:
    """A finished fit of the sources `rows` on what a tile sees. Its results count for `rows[own]` alone."""

    tile: Tile
    fit: PatchFit
    rows: Integers
    own: Integers


def fit_scene(
    exposure: Exposure,
    sources: Ellipses,
    *,
    quick: bool = False,
    hold: bool | Literal["positions"] = False,
    images: Collection[ImageName] = (),
    on_patch: Callable[[FittedPatch], None] | None = None,
) -> Scene:
    """Fit all the sources of a frame together with the sky, stars as the PSF and galaxies as Sersic profiles under it.

    Parameters
    ----------
    exposure : Exposure
        The frame, with its noise and PSF.
    sources : Ellipses or Profiles
        The sources' adaptive moments as they are seen, or the profiles to start from.
    quick : bool
        Stop after a few iterations, which is enough to tell whether a source is there.
    hold : bool or "positions"
        Fit the fluxes alone, with positions and shapes held. This is forced photometry, and is unbiased for sources
        that are too faint to see. With "positions", the shapes are still fitted.
    images : collection of str
        The images to return, of "model", "sky", "residual" and "residual_snr". The last is the residual over its
        noise, which includes the sources' photon noise and the error of their models.
    on_patch : callable, optional
        It is called with each part of the frame once that is fitted, from any thread.

    Returns
    -------
    Scene
    """
    start = Profiles.guess(exposure, sources)
    psf, shape = exposure.psf, exposure.pixels.shape
    stars = saturated_stars(exposure, start.as_seen(psf))
    layout = _Layout(start, reach_of(exposure, start), shape, psf.star.size[0])
    columns, statistics = np.array(list(start.arrays.values())), np.full((6, len(start)), np.nan)
    fitted, done = Profiles(*columns), np.zeros(len(start), bool)
    pictures = {name: np.empty(shape, np.float32) for name in images}

    def fit_patch(job: tuple[Tile, Integers]) -> None:
        tile, wanted = job
        rows = layout.seen_by(tile)
        patch, frozen = Patch.of(exposure, tile.part), done[rows]
        # Tiles start from what is known before any of them is fitted, so that their order changes nothing.
        initial = Profiles(*np.where(frozen, columns[:, rows], list(start[rows].arrays.values())))
        terms = psf.terms_at(initial.x, initial.y) if len(rows) else np.empty((0, len(psf.basis)))
        initial = tile.local(replace(initial, flux=initial.flux / patch.unit))
        fit = PatchFit(patch, psf, terms, initial, layout.reach[rows], frozen, hold is True)
        if hold:
            fit.hold_positions()
        _iterate(fit, stars[rows], quick, hold is True)

        own = np.flatnonzero(np.isin(rows, wanted))
        result, (flux_error, position_error, chi2) = fit.profiles[own], fit.errors(own)
        sky = patch.pedestal + patch.unit * result.values_in(fit.sky).astype(float)
        flux = np.where(np.isnan(flux_error), np.nan, result.flux * patch.unit)
        columns[:, rows[own]] = list(replace(result.shifted(*tile.corner), flux=flux).arrays.values())
        statistics[:, rows[own]] = flux_error * patch.unit, position_error, chi2, *fit.spreads(own), sky
        for name, picture in pictures.items():
            x, y = tile.x - tile.corner[0], tile.y - tile.corner[1]
            inner = _image(fit, name)[y : y + tile.shape[0], x : x + tile.shape[1]]
            picture[tile.y : tile.y + tile.shape[0], tile.x : tile.x + tile.shape[1]] = inner
        if on_patch:
            on_patch(FittedPatch(tile, fit, rows, own))

    # These are measured on first use, which must not happen in two threads at once.
    _ = exposure.gain, exposure.saturated, psf.noise_area
    list(in_threads(fit_patch, list(layout.wide_patches())))
    done |= layout.is_wide
    list(in_threads(fit_patch, [job for job in layout.tile_patches() if pictures or len(job[1])]))
    return Scene(fitted, *statistics, images=pictures)  # type: ignore[misc]


def _iterate(fit: PatchFit, stars: Mask, quick: bool, hold: bool) -> None:
    """Fit the sources and the sky in turn. Each call gives the most sweeps that it may take."""
    fit.fit_fluxes(3)
    if not hold:
        fit.fit(2)
    fit.fit_sky()
    if hold:
        fit.resize_windows()
    else:
        fit.fit(1 if quick else 3)
        fit.choose_models(stars)
    if not quick:
        fit.fit(8)
        fit.fit_sky()
    fit.fit(3)
    fit.fit_sky()
    fit.fit(2 if quick else 20)


def _image(fit: PatchFit, name: ImageName) -> Floats:
    patch = fit.patch
    match name:
        case "model":
            return fit.model * patch.unit
        case "sky":
            return fit.sky * patch.unit + patch.pedestal
        case "residual":
            return np.where(patch.variance > 0, (fit.light - fit.model) * patch.unit, np.nan)
        case "residual_snr":
            return fit.residual_snr()


class _Layout:
    """The patches that a frame is fitted in, and the sources of each."""

    def __init__(self, sources: Ellipses, reach: Floats, shape: tuple[int, ...], sigma: float) -> None:
        self.reach, self._margin = reach, max(_SMALLEST_MARGIN, round(_MARGIN_SIGMAS * sigma))
        self._tiles, sides = tiles(shape, TILE, self._margin), np.array(shape[::-1])
        self._centres = centres = np.rint(sources.centres).clip(0, sides - 1).astype(int)
        self._low, self._high = (centres - reach[:, None]).clip(0), np.minimum(centres + reach[:, None], sides)
        corner = centres // TILE * TILE
        self.is_wide = ~self._within(corner - self._margin, corner + TILE + self._margin)
        # In order of y, so that a tile finds its sources without going through them all.
        self._order = np.argsort(centres[:, 1], kind="stable")
        self._sorted_y, self._large = centres[self._order, 1], np.flatnonzero(reach > self._margin)

    def _within(self, low: Integers, high: Integers, rows: Integers | slice = slice(None)) -> Mask:
        return ((self._low[rows] >= low) & (self._high[rows] <= high)).all(1)

    def _centred_in(self, low: Integers, high: Integers) -> Integers:
        rows = self._order[slice(*np.searchsorted(self._sorted_y, [low[1], high[1]]))]
        return rows[(self._centres[rows, 0] >= low[0]) & (self._centres[rows, 0] < high[0])]

    def seen_by(self, tile: Tile) -> Integers:
        """Return the sources in a tile's view, and the wide ones that reach into it."""
        low, high = np.array(tile.corner), np.array([tile.part[1].stop, tile.part[0].stop])
        large = self._large[((self._high[self._large] > low) & (self._low[self._large] < high)).all(1)]
        return np.union1d(self._centred_in(low, high), large[self.is_wide[large]])

    def wide_patches(self) -> Iterator[tuple[Tile, Integers]]:
        """Yield a patch round each wide source, with those that it settles. One may serve for several."""
        left = np.flatnonzero(self.is_wide)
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
