"""Measuring the PSF on a frame's own stars, with their neighbours fitted and taken off."""

from dataclasses import replace

import numpy as np

from nova_engine.background.sky import Sky
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
from nova_engine.geometry.footprints import footprints
from nova_engine.geometry.windows import Window
from nova_engine.io.frame import Frame
from nova_engine.photometry.fit import fit_fluxes
from nova_engine.photometry.old_patch import Patch
from nova_engine.photometry.settings import Photometry
from nova_engine.psf.model import BETAS, REACH, Psf, moffat

MOST_STARS, FAINTEST_SNR, ROUNDS = 80, 15.0, 5
_SHEET_PIXELS = 200_000


def measure_psf(frame: Frame, sky: Sky, sources: Ellipses, settings: Photometry) -> Psf:
    """One for the whole frame."""
    star, rows = _stellar_locus(sources, np.nan_to_num(sources.values_in(sky.snr_image)))
    side = 2 * int(np.ceil(REACH * star.a[0])) + 3
    if settings.saturation:
        rows = rows[sources[rows].values_in(frame.pixels) < 0.9 * settings.saturation]
    rows = rows[sources[rows].on_frame(frame.pixels.shape, -side / 2 - 1)][: min(MOST_STARS, _SHEET_PIXELS // side**2)]
    psf = Psf(star, moffat(BETAS[0]))
    if not len(rows):
        return psf
    sheet, on_sheet, is_star = _sheet(frame, sky, sources, rows, side, settings)
    on_sheet, levels = psf.shaping(on_sheet), np.zeros((len(rows), 1, 1))
    psf = min((Psf(star, moffat(beta)) for beta in BETAS), key=lambda trial: _misfit(sheet, on_sheet, is_star, trial))
    for _ in range(ROUNDS):
        fit = fit_fluxes(sheet, on_sheet, psf, levels.repeat(2 * side, 1).reshape(-1, 1))
        stamps = fit.residual.reshape(len(rows), 2 * side, side)[:, :side]
        levels = levels + (drift := np.median(stamps, axis=(1, 2), keepdims=True))
        profiles = psf.profiles(stars := on_sheet[is_star], sheet.light.shape)
        pixels = profiles.pixels
        scale = pixels.each(fit.flux[is_star].clip(1e-6) / (stars.a * stars.b))
        residual = pixels.values_in(fit.residual) - pixels.each(drift.ravel())
        weight = pixels.values_in(fit.weight)
        # A star that fits badly has an undetected companion, a cosmic ray or a flat top.
        misfit = pixels.sums(weight * residual**2) / np.diff(pixels.starts).clip(1)
        robust = weight / pixels.each(np.maximum(misfit / (np.median(misfit) + 1e-12), 1)) ** 2
        robust /= np.sqrt(1 + weight * residual**2 / 9)
        psf = psf.corrected(profiles.x, profiles.y, residual / scale, robust * scale**2)
        on_sheet = fit.moved_sources()
    return replace(psf, stars=len(rows))


def _misfit(sheet: Patch, sources: Ellipses, stars: Integers, psf: Psf) -> float:
    """Over the stars' inner wings. The outer ones are too faint to measure, so this choice is what sets them."""
    fit = fit_fluxes(sheet, sources, psf)
    pixels = footprints(sources[stars].grown(4), sheet.light.shape)
    return float(np.log1p(pixels.values_in(fit.weight * fit.residual**2) / 4).sum())


def _stellar_locus(sources: Ellipses, peaks: Floats) -> tuple[Ellipses, Integers]:
    """A star's ellipse, and the rows of the stars, brightest first. Stars are the smallest of the bright sources."""
    order = np.argsort(-peaks, kind="stable")
    bright = order[(peaks * np.sqrt(np.pi) * sources.size > FAINTEST_SNR)[order]]
    if not len(pool := bright if len(bright) else order):
        return Ellipses.of(0, 0, 1.5, 1.5), bright
    pool = pool[: max(len(pool) // 2, 40)]
    like = abs(np.log(sources.size[pool] / np.quantile(sources.size[pool], 0.15, method="nearest"))) < 0.1
    star = Ellipses.from_moments(0, 0, np.median(sources[pool[like]].moments, axis=1))
    return star, pool[like] if len(bright) else bright


def _sheet(
    frame: Frame, sky: Sky, sources: Ellipses, rows: Integers, side: int, settings: Photometry
) -> tuple[Patch, Ellipses, Integers]:
    """The stars' stamps one above another with blanks between, the sources on them, and which are the stars."""
    stamps, groups, stars = [], list[Ellipses](), []
    for place, (x, y) in enumerate(np.rint(sources.centres[rows]).astype(int) - side // 2):
        stamps.append(Patch.of(frame, sky, (slice(y, y + side), slice(x, x + side)), settings))
        near = Window(x, y, side).ellipses(sources[(abs(sources.x - x) < 2 * side) & (abs(sources.y - y) < 2 * side)])
        near = near[near.on_frame((side, side), 3) & (near.a < side / 3)]
        stars.append(sum(map(len, groups)) + np.hypot(*(near.centres - side // 2).T).argmin())
        groups.append(near.shifted(0, 2 * side * place))

    def stacked(name: str, gap: float) -> Floats:
        return np.concatenate([np.pad(getattr(one, name), ((0, side), (0, 0)), constant_values=gap) for one in stamps])

    sheet = Patch(stacked("light", np.nan), stacked("variance", 1), stamps[0].per_light, stacked("saturated", 0) > 0)
    return sheet, Ellipses.join(groups), np.array(stars)
