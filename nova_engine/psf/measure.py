"""Measure a frame's PSF from its pixels alone."""

from dataclasses import dataclass, replace

import numpy as np

from nova_engine.geometry.ellipses import FWHM_PER_SIGMA, Floats, Mask
from nova_engine.psf.candidates import Candidates, find_candidates
from nova_engine.psf.cutouts import Cutouts
from nova_engine.psf.doubles import brighter_lobes
from nova_engine.psf.locus import select_stars
from nova_engine.psf.stacking import gaussian_table, improved_table, median_residual
from nova_engine.psf.table import Psf, oversampling_for, table_axis
from nova_engine.psf.variation import constant, fit_variation

ASSUMED_FWHM = 3.0
"""In pixels, for a frame without stars."""
_CANDIDATES = 300
_REACH_FWHM, _SMALLEST_RADIUS, _LARGEST_RADIUS = 5.0, 8, 128
"""The table's radius, in the FWHM of the star's minor axis, and its limits in pixels."""
_PIXELS, _FEWEST_STARS, _MOST_STARS = 80_000, 12, 100
"""How many pixels of cutouts are fitted, and the limits on the number of stars. More add little but time."""
_MORE_IF_VARYING = 3
_ROUNDS = 4
_ROUNDS_WITH_NEW_NEIGHBOURS = 3


@dataclass(frozen=True)
class PsfMeasurement:
    """A frame's PSF, and the fitted stars that it was measured on, if there are any."""

    psf: Psf
    cutouts: Cutouts | None = None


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
    if saturated is not None:
        image = np.where(saturated, np.float32(np.inf), image)
    stars, varies = select_stars(find_candidates(image, _CANDIDATES), image.shape)
    if not len(stars):
        return PsfMeasurement(Psf.moffat(ASSUMED_FWHM))
    stars, jump = brighter_lobes(image, stars)
    psf = _first_guess(stars, jump, image.shape)
    count = np.clip(_PIXELS // (2 * psf.radius + 1) ** 2, _FEWEST_STARS, _MOST_STARS)
    stars = stars[: count * (_MORE_IF_VARYING if varies else 1)]
    return _fit_table(psf, Cutouts.of(image, stars, stars.sky, stars.peak / psf.basis.max(), psf.radius))


def _first_guess(stars: Candidates, jump: float, shape: tuple[int, ...]) -> Psf:
    """Return the Gaussian of the bright stars' shape, on a table that is fine and wide enough for the real PSF."""
    moments = np.median(stars[stars.snr > stars.snr[:_FEWEST_STARS].mean() / 4].moments, axis=1)
    star = Candidates.from_moments(0.0, 0.0, moments[:, None])
    major, minor = float(star.a[0]), float(star.b[0])
    reach = _REACH_FWHM * FWHM_PER_SIGMA * minor + 2 * (major - minor) + jump
    oversampling = oversampling_for(minor)
    axis = table_axis(round(np.clip(reach, _SMALLEST_RADIUS, _LARGEST_RADIUS)), oversampling)
    return Psf.normalised(gaussian_table(axis, moments)[None], oversampling, frame_shape=shape)


def _fit_table(psf: Psf, cutouts: Cutouts) -> PsfMeasurement:
    """Fit the stars and their neighbours with the PSF, and the PSF to the stars, in turn."""
    cutouts.subtract(psf)
    table, variation = psf.basis[0] + median_residual(psf, cutouts), constant(float(psf.star.size[0]))
    for turn in range(_ROUNDS + 1):
        flux = table.sum() / psf.oversampling**2 if turn else 1.0
        if not flux > 0:
            return PsfMeasurement(Psf.moffat(ASSUMED_FWHM))
        table = table / flux
        cutouts.sources[:, 2] *= flux
        psf = replace(psf, basis=variation.basis(table, psf.axis))
        if not turn:
            cutouts.subtract(psf)
            cutouts.reweigh()
        if turn < _ROUNDS_WITH_NEW_NEIGHBOURS:
            cutouts.add_neighbours(psf)
        cutouts.refit(psf)
        table = improved_table(psf, table, cutouts)
        if turn:
            variation = fit_variation(psf, variation, cutouts)
    stars = max(1, int((cutouts.star_weight > 0.5).sum()))
    return PsfMeasurement(
        Psf.normalised(variation.basis(table, psf.axis), psf.oversampling, stars, psf.frame_shape), cutouts
    )
