"""Fit how the PSF changes over the frame, with a polynomial whose degree the stars themselves choose.

The change is a sum of a few smooth modes, none of which holds any flux. That takes far fewer stars than a
polynomial for each sample of the table would, and keeps a star's total flux the same everywhere.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import hermite_e
from scipy import linalg

from nova_engine.geometry.ellipses import Floats
from nova_engine.psf.cutouts import Cutouts
from nova_engine.psf.table import HIGHEST_DEGREE, Psf, polynomial_terms, term_count

_HERMITE_ORDERS = ((1.1, (2, 3, 4)), (2.0, (2,)))
"""Gauss-Hermite modes, as their width in the star's sigmas and their orders: the core's shape, and the wings'."""
_MODES = 3 + sum(order + 1 for _, orders in _HERMITE_ORDERS for order in orders)
_MODE_AMPLITUDE = (0.004, 0.02, 0.1)
"""The rms amplitudes, as shares of the PSF's own, among which the evidence chooses."""
_STARS_PER_TERM = 3
_LEAST_LOG_EVIDENCE = 5.0
"""By which each higher degree must win."""
_REACH_SIGMAS = 4.5


@dataclass(frozen=True)
class Variation:
    """The amplitude of each mode in each polynomial term after the constant, as (terms - 1, modes)."""

    amplitudes: Floats
    at_stars: Floats
    """The amplitudes that the table already holds, since it is stacked from stars that cover the frame unevenly."""
    sigma: float
    """The star's width in pixels, to which the modes are scaled."""

    def basis(self, table: Floats, axis: Floats) -> Floats:
        """Return a `Psf.basis` from the table that was stacked from the stars."""
        if not len(self.amplitudes):
            return table[None]
        by_y, by_x = np.gradient(table, axis[1] - axis[0])
        modes = _modes(np.array([[table, -by_x, -by_y]]), axis[None], axis[None], self.sigma)[0]
        basis = np.tensordot(np.vstack([-self.at_stars, self.amplitudes]), modes, 1)
        basis[0] += table
        return basis


def constant(sigma: float) -> Variation:
    """Return the variation of a PSF that is the same everywhere."""
    return Variation(np.empty((0, _MODES)), np.zeros(_MODES), sigma)


def fit_variation(psf: Psf, before: Variation, cutouts: Cutouts) -> Variation:
    """Fit the variation afresh to the residuals of stars that were fitted with `psf`, which varies as `before`."""
    say = cutouts.star_weight
    degrees = [n for n in range(1, HIGHEST_DEGREE + 1) if say.sum() >= _STARS_PER_TERM * term_count(n)]
    if not degrees:
        return before
    precision, pull = _mode_equations(psf, cutouts, before.sigma)
    terms = polynomial_terms(cutouts.places[:, 0], cutouts.places[:, 1], psf.frame_shape, HIGHEST_DEGREE)
    information = say * np.trace(precision, axis1=1, axis2=2)
    centre = information @ terms[:, 1:] / information.sum()
    terms[:, 1:] -= centre
    # Where stars scatter about the fit by more than their noise, as they do on real frames, the evidence is less.
    steadied = precision + np.eye(_MODES) / _MODE_AMPLITUDE[-1] ** 2
    solved_alone = np.linalg.solve(steadied, np.concatenate([precision, pull[..., None]], axis=2))
    freedom = np.trace(solved_alone, axis1=1, axis2=2).clip(1e-9)
    say = say / np.maximum((pull * solved_alone[..., -1]).sum(1) / freedom, 1)
    applied = terms[:, 1 : len(before.amplitudes) + 1] @ before.amplitudes
    pull = (pull + np.einsum("skl,sl->sk", precision, applied)) * say[:, None]
    precision, terms = precision * say[:, None, None], terms[:, : term_count(degrees[-1])]

    pairs = (terms[:, :, None] * terms[:, None]).reshape(len(terms), -1)
    normal = (pairs.T @ precision.reshape(len(terms), -1)).reshape(*[terms.shape[1]] * 2, _MODES, _MODES)
    normal = normal.transpose(0, 2, 1, 3).reshape(terms.shape[1] * _MODES, -1)
    right = (terms.T @ pull).ravel()

    def solved(degree: int, amplitude: float) -> tuple[float, Floats]:
        """Return the log evidence and the amplitudes. The constant term is left to the table's own fit."""
        count = term_count(degree) * _MODES
        prior = np.where(np.arange(count) < _MODES, _MODE_AMPLITUDE[-1], amplitude) ** -2.0
        root = linalg.cho_factor(normal[:count, :count] + np.diag(prior), check_finite=False)
        solution = linalg.cho_solve(root, right[:count], check_finite=False)
        evidence = solution @ right[:count] / 2 - np.log(np.diag(root[0])).sum() + np.log(prior).sum() / 2
        return float(evidence) - degree * _LEAST_LOG_EVIDENCE, solution.reshape(-1, _MODES)[1:]

    fits = [solved(0, 1.0), *(solved(degree, amplitude) for degree in degrees for amplitude in _MODE_AMPLITUDE)]
    amplitudes = max(fits, key=lambda fit: fit[0])[1]
    # The table has been corrected for the stars' mean residual, so the change must leave their mean PSF as it is.
    change = centre[: len(amplitudes)] @ amplitudes - centre[: len(before.amplitudes)] @ before.amplitudes
    return Variation(amplitudes, before.at_stars + change, before.sigma)


def _mode_equations(psf: Psf, cutouts: Cutouts, sigma: float) -> tuple[Floats, Floats]:
    """Return each star's normal equations for the modes' amplitudes, with its flux and position left free."""
    middle = cutouts.light.shape[1] // 2
    reach = min(int(_REACH_SIGMAS * psf.star.a[0]) + 1, middle)
    inner = (..., slice(middle - reach, middle + reach + 1), slice(middle - reach, middle + reach + 1))
    x, y = np.arange(-reach, reach + 1) - cutouts.offsets.T[..., None]
    model = cutouts.model[inner].astype(np.float32)
    planes = np.concatenate([model, _modes(model, x, y, sigma), cutouts.residual[inner][:, None]], axis=1)
    planes *= np.sqrt(cutouts.weight[inner])[:, None]
    planes = planes.reshape(*planes.shape[:2], -1).astype(float)
    scale = np.ones(planes.shape[:2])
    scale[:, :-1] = cutouts.flux[:, None]
    gram = planes @ planes.swapaxes(1, 2) * scale[:, :, None] * scale[:, None]
    free = gram[:, :3, :3] + 1e-9 * np.eye(3)
    gram = gram[:, 3:, 3:] - gram[:, 3:, :3] @ np.linalg.solve(free, gram[:, :3, 3:])
    return gram[:, :-1, :-1], gram[:, :-1, -1]


def _modes(model: Floats, x: Floats, y: Floats, sigma: float) -> Floats:
    """Return the modes as (stars, modes, side, side), at offsets (stars, side) from each star.

    `model` holds the PSF and its derivatives by the star's position. The first three modes stretch and shear the
    PSF itself, which suits any shape, and the rest are Gauss-Hermite functions.
    """
    value, by_x, by_y = model.swapaxes(0, 1)
    across, down = x[:, None].astype(model.dtype), y[:, :, None].astype(model.dtype)
    modes = [across * by_x - value, down * by_y - value, across * by_y + down * by_x]
    for width, orders in _HERMITE_ORDERS:
        of_x, of_y = (_hermite_functions(offset, width * sigma, max(orders)).astype(model.dtype) for offset in (x, y))
        modes += [of_x[order - n, :, None] * of_y[n, :, :, None] for order in orders for n in range(order + 1)]
    return np.stack(modes, axis=1)


def _hermite_functions(offset: Floats, width: float, order: int) -> Floats:
    """Return the derivatives of a unit Gaussian up to an order, scaled to like sizes, as (order + 1, ...)."""
    gaussian = np.exp(-((offset / width) ** 2) / 2) / (np.sqrt(2 * np.pi) * width)
    norms = np.sqrt(np.cumprod([1, *range(1, order + 1)]))
    return np.moveaxis(hermite_e.hermevander(offset / width, order) / norms, -1, 0) * gaussian
