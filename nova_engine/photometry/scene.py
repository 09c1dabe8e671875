"""One fit of a whole frame: every star and galaxy, and the sky."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.tiles import Tile
from nova_engine.parallel import in_threads
from nova_engine.photometry.layout import Layout
from nova_engine.photometry.patch import Patch
from nova_engine.photometry.patch_fit import PatchFit
from nova_engine.photometry.profiles import Profiles, saturated_stars
from nova_engine.photometry.windows import large_galaxies, reach_of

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
    frozen: Mask | None = None,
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
    frozen : array of bool, optional
        The rows that have been fitted before, and are only subtracted. They keep their profiles, and their errors are
        NaN.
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
    done = np.zeros(len(start), bool) if frozen is None else frozen.copy()
    large = large_galaxies(exposure, start) & ~done & (not quick)
    layout = Layout(start, reach_of(exposure, start, quick), large, shape, psf.star.size[0])
    columns, statistics = np.array(list(start.arrays.values())), np.full((5, len(start)), np.nan)
    pictures = {name: np.empty(shape, np.float32) for name in images}

    def fit_patch(job: tuple[Tile, Integers]) -> None:
        tile, wanted = job
        rows = layout.seen_by(tile)
        patch, own = Patch.of(exposure, tile.part), np.flatnonzero(np.isin(rows, wanted) & ~done[rows])
        # Tiles start from what is known before any of them is fitted, so that their order changes nothing.
        initial = Profiles(*np.where(done[rows], columns[:, rows], list(start[rows].arrays.values())))
        terms = psf.terms_at(initial.x, initial.y)
        initial = tile.local(replace(initial, flux=initial.flux / patch.unit))
        fit = PatchFit(patch, psf, terms, initial, layout.reach[rows], done[rows], hold is True)
        if hold:
            fit.hold_positions()
        if len(discs := own[large[rows[own]]]):
            fit.open_windows(discs)
        _iterate(fit, stars[rows], quick, hold is True, flat_sky=len(discs) > 0)

        result, (flux_error, chi2) = fit.profiles[own], fit.errors(own)
        sky = patch.pedestal + patch.unit * result.values_in(fit.sky).astype(float)
        flux = np.where(np.isnan(flux_error), np.nan, result.flux * patch.unit)
        columns[:, rows[own]] = list(replace(result.shifted(*tile.corner), flux=flux).arrays.values())
        statistics[:, rows[own]] = flux_error * patch.unit, chi2, *fit.spreads(own), sky
        for name, picture in pictures.items():
            tile.paste(_image(fit, name), picture)
        if on_patch:
            on_patch(FittedPatch(tile, fit, rows, own))

    # These are measured on first use, which must not happen in two threads at once.
    _ = exposure.gain, exposure.saturated, psf.noise_area
    list(in_threads(fit_patch, list(layout.wide_patches(~done))))
    done |= layout.is_wide
    list(in_threads(fit_patch, [job for job in layout.tile_patches() if pictures or not done[job[1]].all()]))
    return Scene(Profiles(*columns), *statistics, images=pictures)  # type: ignore[misc]


def _iterate(fit: PatchFit, stars: Mask, quick: bool, hold: bool, flat_sky: bool) -> None:
    """Fit the sources and the sky in turn. Each number is the most sweeps that a step may take."""
    fit.fit_fluxes(2)
    if not hold:
        fit.fit(1 if quick else 2)
    fit.fit_sky(flat_sky)
    fit.mask_defects()
    fit.fit(1 if quick else 2)
    if not quick:
        fit.map_noise()
        fit.fit_sky(flat_sky)
    if hold:
        fit.resize_windows()
    else:
        fit.choose_models(stars)
    for sweeps in (2,) if quick else (8, 8, 4) if flat_sky else (4, 2, 2):
        fit.fit(sweeps)
        if not quick and not hold:
            fit.centre_priors()
        fit.fit_sky(flat_sky)
    fit.fit(2 if quick else 30 if hold else 8)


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
