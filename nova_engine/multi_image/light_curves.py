"""Light curves in one filter: the steadiest flux of each source, its true errors, and how much it varies.

Arrays have a row for each image, in order of time, and a column for each source. Where they hold several kinds of
flux, that axis comes first, and the first kind is the fit.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from astropy.stats import mad_std

from nova_engine.geometry.ellipses import Floats, Integers, Mask
from nova_engine.multi_image.comparison import LEAST_IMAGES, Ensemble, ignoring_gaps

MOST_CANDIDATES, MOST_COMPARISON_STARS = 80, 30
"""Fainter stars than these add almost no weight."""
LOWEST_COMPARISON_SNR = 10.0
"""A fainter star cannot be checked for a variation of a tenth."""
LEAST_COVERAGE = 0.5
"""The share of the images on which a comparison star must be measured and unsaturated."""
VARIABLE = 3.0
"""A star with a higher variability is not chosen for comparison."""
STEADINESS_LAGS = (1, 2, 4)
"""In images. Differences over these follow slow changes of seeing, and take in little of a real variation."""
LEAST_SOURCES_PER_IMAGE = 20
"""With fewer, the scatter of one image is too uncertain to scale its errors."""
_ERROR_FACTORS = np.geomspace(0.5, 10, 62)
_ERROR_FLOORS = np.append(0, np.geomspace(1e-4, 0.1, 50))
"""The factors and relative floors that are tried for the errors. The factors are 5% apart."""
_MOST_CALIBRATORS = 500
"""Two numbers are fitted, so more sources would only cost time."""


@dataclass(frozen=True)
class LightCurves:
    """Fluxes as they would be on a typical image of the series."""

    flux: Floats
    error: Floats
    kind: Integers
    """For each source, the kind of flux that was steadiest."""
    variability: Floats
    """For each source: about 1 if it is constant, and NaN with fewer than three good points."""
    comparison: Integers
    """The columns of the comparison stars."""
    scale: Floats
    """For each image, its brightness against a typical one."""

    @classmethod
    @ignoring_gaps()
    def of(cls, flux: Floats, error: Floats, unreliable: Mask, comparison: Integers) -> Self:
        """Make light curves from several kinds of flux, against the given comparison stars.

        The `unreliable` points are kept, but count neither for comparison nor for variability.
        """
        kinds = len(flux) if flux.shape[1] >= LEAST_IMAGES else 1
        best, best_error = np.full((2, *flux.shape[1:]), np.nan)
        kind, lowest = np.zeros(flux.shape[2], int), np.full(flux.shape[2], np.inf)
        for each in range(kinds):
            usable = np.where(unreliable[:, comparison], np.nan, flux[each][:, comparison])
            ensemble = Ensemble.solve(comparison, usable, error[each][:, comparison])
            curves, errors = ensemble.corrected(flux[each], error[each])
            unsteadiness = _unsteadiness(curves)
            better = (unsteadiness < lowest) | (each == 0)
            best[:, better], best_error[:, better] = curves[:, better], errors[:, better]
            kind[better], lowest[better] = each, unsteadiness[better]
            if each == 0:
                scale = ensemble.scale
        good = np.where(unreliable, np.nan, best)
        best_error = _true_errors(good, best_error)
        return cls(best, best_error, kind, _variability(good, best_error), comparison, scale)

    @property
    @ignoring_gaps()
    def median(self) -> Floats:
        """Each source's median flux, or NaN where that is not positive and so cannot serve as a unit."""
        median = np.nanmedian(self.flux, axis=0)
        return np.where(median > 0, median, np.nan)


@ignoring_gaps()
def choose_comparison(flux: Floats, error: Floats, unreliable: Mask, is_star: Mask) -> Integers:
    """Return the columns of the stars that are bright, unsaturated and constant, the most precise first."""
    snr = np.where(unreliable, np.nan, flux[0] / error[0])
    covered = np.isfinite(snr).mean(axis=0) >= LEAST_COVERAGE
    snr = np.nanmedian(snr, axis=0)
    stars = np.flatnonzero(is_star & covered & (snr > LOWEST_COMPARISON_SNR))
    stars = stars[np.argsort(-snr[stars], kind="stable")][:MOST_CANDIDATES]
    if len(stars) < 3 or flux.shape[1] < LEAST_IMAGES:  # Of two stars, nothing tells which one varies.
        return stars[:MOST_COMPARISON_STARS]
    trial = LightCurves.of(flux[..., stars], error[..., stars], unreliable[:, stars], np.arange(len(stars)))
    scatter = np.nanstd(trial.flux, axis=0) / trial.median
    constant = ~(trial.variability > np.fmax(VARIABLE, np.nanmedian(trial.variability)))
    return stars[constant][np.argsort(scatter[constant], kind="stable")][:MOST_COMPARISON_STARS]


def _unsteadiness(flux: Floats) -> Floats:
    """Return the rms change of each source between nearby images, which a single wild point raises too."""
    return np.sqrt(np.nanmean(np.vstack([(flux[lag:] - flux[:-lag]) ** 2 for lag in STEADINESS_LAGS]), axis=0))


def _true_errors(flux: Floats, error: Floats) -> Floats:
    """Scale the errors and add a floor, so that they match the scatter from image to image of the typical source.

    A source's own scatter never sets its errors, since that would hide its variation.
    """
    enough = np.flatnonzero(np.isfinite(flux).sum(axis=0) >= LEAST_IMAGES)
    if len(enough) < 3:
        return error
    steps = np.diff(flux[:, enough], axis=0) / np.hypot(error[1:, enough], error[:-1, enough])
    # The mean size of a step is a little less robust than the median, and far less noisy in a short series.
    observed = np.log(np.nanmean(abs(steps), axis=0) * np.sqrt(np.pi / 2))
    snr = np.nanmedian(abs(flux[:, enough]) / error[:, enough], axis=0)
    ranked = np.flatnonzero(np.isfinite(observed))[np.argsort(-snr[np.isfinite(observed)])]
    if len(ranked) < 3:
        return error
    # Evenly in the logarithm of rank, so that the few bright stars count as much as the many faint ones.
    chosen = ranked[np.unique(np.geomspace(1, len(ranked), _MOST_CALIBRATORS).round().astype(int)) - 1]
    model = np.log(np.hypot(_ERROR_FACTORS[:, None, None], _ERROR_FLOORS[:, None] * snr[chosen]))
    factor, floor = np.unravel_index(abs(model - observed[chosen]).sum(axis=2).argmin(), model.shape[:2])
    error = np.hypot(_ERROR_FACTORS[factor] * error, _ERROR_FLOORS[floor] * np.nan_to_num(flux))
    if len(chosen) >= LEAST_SOURCES_PER_IMAGE:
        pulls = (flux[:, chosen] - np.nanmedian(flux[:, chosen], axis=0)) / error[:, chosen]
        of_image = mad_std(pulls, axis=1, ignore_nan=True) ** 2
        # An image keeps its errors as far as chance can explain its scatter.
        own_share = len(chosen) / (len(chosen) + LEAST_SOURCES_PER_IMAGE)
        error *= np.sqrt(np.nan_to_num(1 + own_share * (of_image / np.nanmean(of_image) - 1), nan=1))[:, None]
    return error


def _variability(flux: Floats, error: Floats) -> Floats:
    """Return the rms deviation in errors, times its smoothness in time (the von Neumann ratio to the power -1/2).

    The worst point is left out, so that one cosmic ray makes no variable.
    """
    pulls = (flux - np.nanmedian(flux, axis=0)) / error
    count = np.isfinite(pulls).sum(axis=0)
    worst = np.nan_to_num(abs(pulls)).argmax(axis=0), np.arange(pulls.shape[1])
    pulls[worst] = np.where(count >= LEAST_IMAGES, np.nan, pulls[worst])
    # Gaps move to the end, so that neighbouring rows are successive points.
    pulls = np.take_along_axis(pulls, np.argsort(np.isnan(pulls), axis=0, kind="stable"), axis=0)
    power = np.nanmean(pulls**2, axis=0)
    smoothness = np.nan_to_num(2 * np.nanvar(pulls, axis=0) / np.nanmean(np.diff(pulls, axis=0) ** 2, axis=0), nan=1)
    return np.where(count >= 3, np.sqrt(power * np.maximum(smoothness, 1)), np.nan)
