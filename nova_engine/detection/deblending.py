"""Testing the network's detections on the pixels: fit them, add what is left over, and drop what is not needed."""

from dataclasses import replace

import numpy as np

from nova_engine.detection.evidence import Evidence, fit_evidence
from nova_engine.detection.residuals import Residual
from nova_engine.detection.surroundings import local_evidence
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.matching import inside_any, pair_up, points_inside
from nova_engine.network.encoding import cores
from nova_engine.photometry.profiles import Profiles
from nova_engine.photometry.scene import Scene, fit_scene
from nova_engine.sources import Sources

FITTED_CONFIDENCE = 0.15
"""Detections above it are fitted from the start. A fainter one joins them if the residual has a peak at its place."""
PEAK_SNR, NEEDED_SNR = 3.2, 2.5
"""A peak of the residual above the first S/N is fitted as a star. Beside a brighter source, it must keep the second."""
MOST_FITS, SETTLED = 4, 0.1
"""The next fit is the last once fewer than this share of the sources are added at a clear S/N."""
UNSEEN = 0.003
"""The confidence of a source that the network has not proposed at all."""
_CLEAR_SNR = 4.5
"""Few peaks of the noise reach this S/N."""
_SAME_SOURCE_SIGMAS, _TOUCHED_SIGMAS = 0.5, 4.0
"""A peak within the first distance of a source is an error of its model. One within the second changes its flux."""
_FURTHEST_SHIFT = 1.4
"""How far the fit may move a detection's centre, in its own sigmas or, if it is a piece of a star, in the star's."""
_FAILED_MISFIT = np.log(4)
"""Above this log chi-squared the fit says nothing of a source, as where the sky is wrong beside a dark margin."""
_COINCIDENT, _SIMILAR_PEAKS, _CLEARLY_WIDER = 0.5, np.log(4), 2.0
"""Two galaxies of like brightness that share this much of their S/N are one, if they are twice as wide as a star."""
_OVERLAPPING = 0.75
"""The same for two that fit badly, and so explain nothing that one would not, as on a saturated star's broken core."""
GOOD_CHI2, _STAR_SPREAD = 2.0, 0.25
"""A fit is good below this reduced chi-squared, and is a star's if the size of its spread is below the second."""


def deblend(exposure: Exposure, proposed: Sources) -> tuple[Sources, Evidence]:
    """Return the detections with their fitted fluxes, followed by the sources added, and the evidence for each."""
    found, rows = proposed, np.flatnonzero(proposed.confidence > FITTED_CONFIDENCE)
    psf, snr_image = exposure.psf, exposure.snr_image
    evidence, star, is_last, duplicates = Evidence(len(found)), psf.star, False, Sources.empty()
    scene = fit_scene(exposure, Profiles.guess(exposure, found[rows]), quick=True, images=["residual_snr"])
    for fits_left in reversed(range(MOST_FITS)):
        residual = Residual.of(scene.images.pop("residual_snr"), psf)
        evidence.record(rows, fit_evidence(exposure, found[rows], scene, residual))
        found = _with_fit(found, proposed, rows, scene, residual, star)
        duplicate = _is_duplicate(evidence, rows) & (found.size[rows] > _CLEARLY_WIDER * star.size)
        if (is_last and not duplicate.any()) or not fits_left:
            break
        needed = _is_needed(evidence, rows) & ~duplicate
        duplicates = Sources.join([duplicates, found[rows[duplicate]]])
        evidence["duplicate"][rows[duplicate]] = 1
        evidence["dropped"][rows[~needed]] = 1
        points, snr = residual.peaks(np.inf if is_last else PEAK_SNR)
        is_new = ~inside_any(Ellipses.circles(scene.profiles.centres[needed], _SAME_SOURCE_SIGMAS * star.b), points)
        points, snr = points[is_new], snr[is_new]
        if needed.all() and not len(points):
            break
        is_last = bool(np.sum(snr > _CLEAR_SNR) <= SETTLED * len(rows))
        found, new = _with_peaks(found, rows[needed], points, star)
        evidence.grow(len(found))
        evidence.record(new, {"peak": np.arcsinh(snr), "dropped": np.zeros(len(new))})
        evidence.record(rows[~needed], local_evidence(scene.profiles[~needed].as_seen(psf), residual, snr_image))
        rows, scene = np.append(rows[needed], new), _refitted(exposure, scene, needed, points)
    seen = scene.profiles.as_seen(psf)
    evidence.record(rows, local_evidence(seen, residual, snr_image))
    # A peak of the residual that has grown back in a duplicate's place is the same duplicate.
    galaxies = scene.profiles.is_galaxy & (rows < len(proposed))
    return _merged(found, rows[galaxies], seen[galaxies], duplicates), evidence


def _merged(found: Sources, rows: Integers, fitted: Ellipses, duplicates: Sources) -> Sources:
    """Give each galaxy that has taken over a duplicate's light its fitted ellipse, and the higher confidence."""
    holder, held, _ = points_inside(fitted.grown(1.5), duplicates.centres)
    confidence = found.confidence.copy()
    np.maximum.at(confidence, rows[holder], duplicates.confidence[held])
    return replace(found, confidence=confidence).with_geometry(fitted[holder], rows[holder])


def _refitted(exposure: Exposure, scene: Scene, kept: Mask, points: Floats) -> Scene:
    """Fit the kept sources with new stars at (x, y) points. Those that no change touches are left as they are."""
    profiles = Profiles.join([scene.profiles[kept], Profiles.stars(*points.T)])
    seen, changes = profiles.as_seen(exposure.psf), np.concatenate([points, scene.profiles.centres[~kept]])
    touched = points_inside(seen.grown(_TOUCHED_SIGMAS), changes)[0]
    frozen = ~np.isin(np.arange(len(profiles)), touched) & np.isfinite(profiles.flux)
    again = fit_scene(exposure, profiles, quick=True, frozen=frozen, images=["residual_snr"])
    for name in ("flux_error", "chi2", "spread", "spread_error"):
        getattr(again, name)[frozen] = getattr(scene, name)[kept][frozen[: kept.sum()]]
    return again


def _with_fit(
    found: Sources, proposed: Sources, rows: Integers, scene: Scene, residual: Residual, star: Ellipses
) -> Sources:
    """Give these rows their fitted fluxes, and move the stars among them to their fitted centres."""
    x, y, flux, error, star_snr = np.array([found.x, found.y, found.flux, found.flux_error, found.star_snr])
    flux[rows], error[rows] = scene.flux, scene.flux_error
    stars = ~scene.profiles.is_galaxy & (scene.flux > 0)
    # A star that has slid far from the network's centre is fitting something else, such as a trail beside it.
    own = np.flatnonzero(rows < len(proposed))
    shift, size = np.zeros(len(rows)), np.maximum(proposed.size[rows[own]], star.size)
    shift[own] = np.hypot(*(scene.profiles.centres[own] - proposed.centres[rows[own]]).T) / size
    is_trusted = (scene.chi2 < GOOD_CHI2) & (shift < _FURTHEST_SHIFT)
    moved = stars & (is_trusted | (found.confidence[rows] <= FITTED_CONFIDENCE))
    x[rows[moved]], y[rows[moved]] = scene.profiles.x[moved], scene.profiles.y[moved]
    fits_well = stars & (scene.chi2 < GOOD_CHI2) & (abs(scene.spread) < _STAR_SPREAD)
    # A peak on a galaxy is most often a part of it that a Sersic profile lacks.
    galaxies = scene.profiles[scene.profiles.is_galaxy & (found.confidence[rows] > 0.5)]
    fits_well &= ~inside_any(galaxies.grown(2), scene.profiles.centres)
    snr = scene.flux / scene.flux_error / residual.scatter_at(scene.profiles).clip(1)
    star_snr[rows] = np.where(fits_well, snr, np.nan)
    return replace(found, x=x, y=y, flux=flux, flux_error=error, star_snr=star_snr)


def _is_needed(evidence: Evidence, rows: Integers) -> Mask:
    """Return which of these rows have a flux that no brighter neighbour could take over."""
    has_failed = (evidence["misfit"][rows] > _FAILED_MISFIT) & (evidence["isolated_snr"][rows] < 1)
    least = np.where(evidence["independence"][rows] < 0.9, NEEDED_SNR, 1)
    return (evidence["needed_snr"][rows] > least) | (evidence["fitted"][rows] == 0) | has_failed


def _is_duplicate(evidence: Evidence, rows: Integers) -> Mask:
    """Return which of these rows are galaxies that the fit lays on top of a similar, brighter galaxy."""
    are_galaxies = evidence["is_galaxy"] * evidence["neighbour_is_galaxy"] > 0
    least = np.where(evidence["misfit"] > np.log(GOOD_CHI2), _OVERLAPPING, _COINCIDENT)
    coincide = (evidence["independence"] < least) & (evidence["neighbour_ratio"] < _SIMILAR_PEAKS)
    return (are_galaxies & coincide)[rows]


def _with_peaks(found: Sources, fitted: Integers, points: Floats, star: Ellipses) -> tuple[Sources, Integers]:
    """Return the sources with one for each peak, and the peaks' rows. A detection that is not fitted serves for one."""
    spare = np.setdiff1d(np.arange(len(found)), fitted)
    rows = np.append(spare, -1)[pair_up(cores(found[spare]).grown(1.5), points)]
    x, y = points[rows < 0].T
    rows[rows < 0] = len(found) + np.arange(len(x))
    ids = found.id.max(initial=0) + 1 + np.arange(len(x))
    added = Sources.at(Ellipses.of(x, y, star.a, star.b, star.theta), confidence=UNSEEN, id=ids)
    return Sources.join([found, added]), rows
