"""The probability that a source is a point source, from its size against the PSF and a prior learned from its frame.

A frame's sources are taken as a mixture. Stars scatter about a spread of zero, but some are slightly wider, because of
an unseen companion or an error in the PSF. The true spreads of galaxies are log-normal, with a median that changes with
brightness, as does the share of galaxies. The mixture is fitted to the frame itself, so a faint source of doubtful size
is called a star in a cluster, and a galaxy in a deep field.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from nova_engine.geometry.ellipses import Floats, Mask

_GALAXY_SPREADS = np.geomspace(0.04, 2.5, 16)
"""The true spreads that a galaxy may have. No PSF is known well enough to tell a smaller one from a star."""
_WIDENED = np.exp(-0.5 * np.log(_GALAXY_SPREADS / 0.12) ** 2)
"""How often a widened star has each of those spreads. A wider pair would have been detected as two."""
_GRID_BLUR = 0.15
"""Each of those stands for its neighbours within this fraction, so that bright galaxies fall in no gap."""
_TAIL = 5
"""The degrees of freedom of the errors' t distribution. Neighbours and bad pixels make the tails heavy."""
_NARROWEST = 4.0
"""A spread that is further below a star's, in its errors, counts as this far below."""
_MOST_FITTED = 1500
"""This many sources settle the mixture, so a larger frame takes no longer."""
_PIVOT_ERROR = 0.1
"""Brightness is measured from that of a source with this error, which has an S/N of about 20."""
_BRIGHTNESS_RANGE = (-1.5, 2.5)
"""Trends with brightness are not extrapolated beyond this range, which runs from an S/N of about 4 to 250."""
_SATURATED_ERROR, _SATURATED_LOG_ODDS = 0.5, 4.0
"""Bleeding and a flat top spoil a saturated source's size, and nearly all such sources are stars."""
_CHUNK = 50_000


class _Mixture(NamedTuple):
    star_offset: float
    """The spread of a star, which an imperfect PSF moves off zero."""
    log_star_scatter: float
    """The scatter of the brightest stars, which the PSF's errors cause."""
    log_error_scale: float
    """The factor by which the stated errors are too small."""
    widened_log_odds: float
    star_log_odds: float
    star_log_odds_slope: float
    log_galaxy_spread: float
    galaxy_spread_slope: float
    log_galaxy_width: float

    def likelihoods(self, spread: Floats, error: Floats, brightness: Floats) -> tuple[Floats, Floats]:
        """Return the density of each measurement and of its being a star, and the same for a galaxy."""
        variance = (np.exp(self.log_error_scale) * error) ** 2 + np.exp(2 * self.log_star_scatter)
        # Far below the stars, the wider tails of the galaxies would win, though no galaxy is narrower than a star.
        spread = np.maximum(spread - self.star_offset, -_NARROWEST * np.sqrt(variance))
        median = self.log_galaxy_spread + self.galaxy_spread_slope * brightness
        weights = np.exp(-0.5 * ((np.log(_GALAXY_SPREADS) - median[:, None]) / np.exp(self.log_galaxy_width)) ** 2)
        densities = _t_density(
            spread[:, None] - _GALAXY_SPREADS, variance[:, None] + (_GRID_BLUR * _GALAXY_SPREADS) ** 2
        )
        galaxy = (weights * densities).sum(1) / (weights.sum(1) + 1e-300)
        share = expit(self.star_log_odds + self.star_log_odds_slope * brightness)
        widened = expit(self.widened_log_odds)
        star = (1 - widened) * _t_density(spread, variance) + widened * densities @ _WIDENED / _WIDENED.sum()
        return share * star, (1 - share) * galaxy


_USUAL = _Mixture(0.0, np.log(0.015), 0.0, -3.5, 0.0, 0.4, np.log(0.7), 0.2, np.log(0.45))
"""An ordinary ground-based frame. A frame with few sources stays close to it."""
_LEEWAY = _Mixture(0.03, 0.7, 0.2, 1.2, 2.0, 0.5, 0.3, 0.07, 0.12)
"""The standard deviations of the prior about those values."""
_FURTHEST = 3.0
"""In those standard deviations. Without a limit, a rich star field would pass its blends off as tiny galaxies."""


def point_source_probability(spread: Floats, error: Floats, saturated: Mask) -> Floats:
    """Return CLASS_STAR for all the sources of one frame.

    Parameters
    ----------
    spread, error : array
        Each source's intrinsic variance as a multiple of the PSF's, and its 1-sigma error. NaN where not measured.
    saturated : array of bool
        Which sources have saturated pixels.

    Returns
    -------
    array
        Probabilities. A source that was not measured gets the share of stars among the others.
    """
    measured = np.isfinite(spread) & np.isfinite(error) & (error > 0)
    spread, error = np.where(measured, spread, 0.0), np.where(measured, error, _PIVOT_ERROR)
    brightness = np.log(_PIVOT_ERROR / error).clip(*_BRIGHTNESS_RANGE)
    usable = np.flatnonzero(measured & ~saturated)
    # Taken in order of brightness, so that the sample does not depend on the order of the rows.
    sample = usable[np.argsort(error[usable], kind="stable")][:: len(usable) // _MOST_FITTED + 1]
    mixture = _fitted(spread[sample], error[sample], brightness[sample])
    error = np.where(saturated, np.hypot(error, _SATURATED_ERROR), error)
    probability = np.empty(len(spread))
    for rows in (slice(first, first + _CHUNK) for first in range(0, len(spread), _CHUNK)):
        star, galaxy = mixture.likelihoods(spread[rows], error[rows], brightness[rows])
        star *= np.exp(_SATURATED_LOG_ODDS * saturated[rows])
        probability[rows] = star / (star + galaxy)
    probability[~measured] = probability[measured].mean() if measured.any() else 0.5
    probability[~measured & saturated] = expit(_SATURATED_LOG_ODDS)
    return probability


def _fitted(spread: Floats, error: Floats, brightness: Floats) -> _Mixture:
    """Return the most probable mixture. The search runs in units of the prior's standard deviations."""

    def mixture_at(steps: Floats) -> _Mixture:
        return _Mixture(*(np.array(_USUAL) + steps * np.array(_LEEWAY)))

    def cost(steps: Floats) -> float:
        star, galaxy = mixture_at(steps).likelihoods(spread, error, brightness)
        return float(steps @ steps / 2 - np.log(star + galaxy).sum())

    start = np.zeros(len(_USUAL))
    return mixture_at(
        minimize(cost, start, method="L-BFGS-B", bounds=[(-_FURTHEST, _FURTHEST)] * len(start), tol=1e-4).x
    )


def _t_density(offset: Floats, variance: Floats) -> Floats:
    """Return Student's t density, but for a constant factor."""
    falloff = variance / (variance + offset**2 / _TAIL)
    # numpy's power takes several times as long as these products.
    return math.prod([falloff] * ((_TAIL + 1) // 2), start=1 / np.sqrt(variance)) + 1e-300
