"""Measure a frame's PSF from its pixels alone."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from nova_engine.geometry.cutting import cut_out
from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.psf.candidates import Candidates, find_candidates, without_single_pixels
from nova_engine.psf.cutouts import Cutouts
from nova_engine.psf.lobes import main_lobes
from nova_engine.psf.locus import select_stars
from nova_engine.psf.stacking import improved_table, median_residual
from nova_engine.psf.table import Psf, oversampling_for, table_axis
from nova_engine.psf.variation import constant, fit_variation
from nova_engine.psf.wings import EXTENSION, FAINTEST_RING, gaussian_table, inner_part, ring_height

ASSUMED_FWHM = 3.0
"""In pixels, for a frame without stars."""
_CANDIDATES = 300
"""Enough peaks to hold a few stars on a frame of galaxies."""
_REACH, _MARGIN, _LARGEST_RADIUS = 7.0, 7, 160
"""How far a cutout reaches beyond the star's 2-sigma ellipse, in sigmas of its edge plus pixels, and at most."""
_WIDE_REACH, _WIDE_MARGIN = 3.0, 20
"""The same for a wide PSF, whose cutouts would otherwise take too long."""
_SHARPEST_EDGE = 1.2
"""In pixels. The edges of a wide PSF are not taken to be sharper, since a hot pixel can make them seem so."""
_FEWEST_STARS = 10
_LIMITS, _LIMITS_IF_VARYING = (50_000, 60, 8.0), (300_000, 150, 30.0)
"""The most pixels of cutouts, the most stars, and how many times fainter than the brightest few they may be. More
would add little but time."""
_FEWEST_ROUNDS, _FEWEST_IF_VARYING, _MOST_ROUNDS, _ROUNDS_WITH_NEW_NEIGHBOURS = 3, 5, 7, 3
_SETTLED = 0.01
"""The fit ends once a round changes the table's rms by less than this share."""
_LARGEST_CHANGE = 20.0
"""A fit has run away if the area of its star differs from the first guess's by more than this factor."""
_FEWEST_ALIKE, _CLEAR_SNR = 2, 20.0
"""So many peaks, bright enough to show their shape, prove that a shape is the PSF however odd it is."""
_LONE_AXIS_RATIO, _LONE_WIDEST, _LONE_REACH, _LONE_MARGIN = 0.6, 6.0, 3.0, 4.0
"""A lone star must be this round, have a sigma under this, and hold 90% of its flux in these sigmas plus pixels."""


@dataclass(frozen=True)
class PsfMeasurement:
    """A frame's PSF, and stacks of cutouts of the stars that it was measured on, in units of the sky's noise."""

    psf: Psf
    starlight: Floats
    """Each star's model."""
    residual: Floats
    """What is left after the star and its neighbours are subtracted, with NaN where blank."""


def measure_psf(snr_image: Floats, saturated: Mask | None = None) -> PsfMeasurement:
    """Measure the PSF on a frame's brightest stars.

    Parameters
    ----------
    snr_image : array
        The pixels less the sky, in units of the sky's noise, with NaN where blank.
    saturated : array of bool, optional
        The pixels that are saturated. No star that has one is used.

    Returns
    -------
    PsfMeasurement
        If the frame has no stars, its PSF is a Moffat profile whose `stars` is 0.
    """
    image = np.ascontiguousarray(snr_image, np.float32)
    mended = without_single_pixels(image, saturated)
    stars, varies = select_stars(find_candidates(mended, _CANDIDATES), image.shape)
    if len(stars):
        stars, lobes_reach = main_lobes(mended, stars)
        guess = _first_guess(mended, stars, lobes_reach)
        area, most, useful_range = _LIMITS_IF_VARYING if varies else _LIMITS
        stars = stars[: np.clip(area // (2 * guess.radius + 1) ** 2, _FEWEST_STARS, most)]
        stars = stars[stars.snr > stars.snr[:_FEWEST_STARS].min() / useful_range]
        light = _starlight(image, mended, stars, guess.radius - 1)
        cutouts = Cutouts.of(light, stars.centres, stars.peak / guess.basis.max())
        psf = _fit_table(guess, cutouts, lobes_reach)
        if psf is not None and not _may_be_a_galaxy(psf, stars):
            return PsfMeasurement(psf, cutouts.starlight, np.where(cutouts.usable > 0, cutouts.residual, np.nan))
    return PsfMeasurement(Psf.moffat(ASSUMED_FWHM), *np.empty((2, 0, 0, 0)))


def _starlight(image: Floats, mended: Floats, stars: Candidates, radius: int) -> Floats:
    """Return a cutout of each star less its sky, with NaN for the hot pixels and cosmic rays.

    A diffraction ring can be as thin as those, but it has as much light on the star's other side.
    """
    sky = stars.sky.astype(np.float32)[:, None, None]
    light, without_defects = (cut_out(each, stars, radius) - sky for each in (image, mended))
    light[np.isposinf(without_defects)] = np.inf
    opposite = ndimage.maximum_filter(np.nan_to_num(light[:, ::-1, ::-1], posinf=0), (1, 3, 3))
    opposite[:, radius - 1 : radius + 2, radius - 1 : radius + 2] = 0
    return np.where((light == without_defects) | (light < 2 * opposite), light, np.nan)


def _first_guess(image: Floats, stars: Candidates, lobes_reach: float) -> Psf:
    """Return a profile of the bright stars' shape, on a table that is fine and wide enough for the real PSF."""
    moments = np.median(stars[stars.snr > stars.snr[:_FEWEST_STARS].mean() / 4].moments, axis=1)
    star = Ellipses.from_moments(0.0, 0.0, moments[:, None])
    major, minor = float(star.a[0]), float(star.b[0])
    edge = min(minor, max(_edge_width(image, stars[:_FEWEST_STARS], round(2 * major)), _SHARPEST_EDGE))
    reach = lobes_reach + 2 * major + min(_REACH * edge + _MARGIN, _WIDE_REACH * edge + _WIDE_MARGIN)
    oversampling = oversampling_for(edge)
    axis = table_axis(round(min(reach, _LARGEST_RADIUS)), oversampling)
    # Two Gaussians in these proportions are close to ordinary seeing, and have the adaptive moments of one.
    table = 0.75 * gaussian_table(axis, 0.82 * moments) + 0.25 * gaussian_table(axis, 3.3 * moments)
    return Psf.normalised(table[None], oversampling, frame_shape=image.shape)


def _edge_width(image: Floats, stars: Candidates, radius: int) -> float:
    """Return the sigma of the Gaussian that is as steep as the stars. For a ring it is far less than their width."""
    stamps = np.nan_to_num(cut_out(image, stars, max(radius, 2)) - stars.sky[:, None, None], posinf=0)
    steps = np.array([np.diff(stamps, axis=1)[..., 1:], np.diff(stamps, axis=2)[:, 1:]])
    # The sky's noise adds a variance of 2 to each step.
    return float(np.sqrt((stamps**2).sum() / max(float((steps**2 - 2).sum()), 1e-9)))


def _fit_table(psf: Psf, cutouts: Cutouts, lobes_reach: float) -> Psf | None:
    """Fit the stars and their neighbours with the PSF, and the PSF to the stars, in turn. Return None if it fails."""
    first_area = psf.noise_area
    cutouts.subtract(psf)
    table, variation = psf.basis[0] + median_residual(psf, cutouts, lobes_reach), constant(float(psf.star.size[0]))
    psf = replace(psf, basis=table[None])
    cutouts.subtract(psf)
    cutouts.reweigh()
    for turn in range(_MOST_ROUNDS):
        if turn < _ROUNDS_WITH_NEW_NEIGHBOURS:
            cutouts.add_neighbours(psf)
        cutouts.refit(psf)
        extended = improved_table(psf, table, cutouts)
        # If the first look finds no variation, better fits of the same stars will find none either.
        if turn == 1 or psf.degree:
            variation = fit_variation(psf, variation, cutouts)
        flux = float(extended.sum()) / psf.oversampling**2
        if not flux > 0:
            return None
        extended /= flux
        before, table = table, extended[inner_part(psf)]
        cutouts.rescale(flux)
        psf = replace(psf, basis=np.ascontiguousarray(variation.basis(table, psf.axis)))
        if not 1 / _LARGEST_CHANGE < psf.noise_area / first_area < _LARGEST_CHANGE:
            return None
        is_settled = np.linalg.norm(table - before) < _SETTLED * np.linalg.norm(table)
        if is_settled and turn + 1 >= (_FEWEST_IF_VARYING if psf.degree else _FEWEST_ROUNDS):
            break
    axis = table_axis(EXTENSION * psf.radius, psf.oversampling)
    basis = variation.basis(extended, axis) * (np.hypot(axis, axis[:, None]) < EXTENSION * psf.radius)
    stars = max(1, int((cutouts.star_weight > 0.5).sum()))
    return Psf.normalised(basis, psf.oversampling, stars, psf.frame_shape).recentred()


def _may_be_a_galaxy(psf: Psf, stars: Candidates) -> bool:
    """Say whether a shape is unlike an ordinary star's, and too few peaks share it to prove that it is the PSF."""
    major, minor = float(psf.star.a[0]), float(psf.star.b[0])
    is_diffuse = psf.radius_holding(0.9) > _LONE_REACH * major + _LONE_MARGIN and ring_height(psf) < FAINTEST_RING
    witnesses = min(psf.stars, int((stars.snr > min(stars.snr[0] / 2, _CLEAR_SNR)).sum()))
    return witnesses < _FEWEST_ALIKE and (minor < _LONE_AXIS_RATIO * major or major > _LONE_WIDEST or is_diffuse)
