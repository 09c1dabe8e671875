"""Fitting the paper's three parameters on sources whose ellipses are known (its step 5)."""

from dataclasses import astuple

import numpy as np
from scipy import optimize

from nova_engine.geometry.ellipses import Ellipses
from nova_engine.sparse_generation.clicks import MaskedClicks
from nova_engine.sparse_generation.staircase import DEFAULTS, Parameters

FEWEST_ELLIPSES = 10
"""Fewer would fit their own noise."""
_BOUNDS = ((0.05, 0.8), (0.01, 0.3), (0.5, 2.0))
"""The outer step stays below the inner one, and trimming leaves the core of each marginal."""
_FIRST_STEPS, _MOST_EVALUATIONS = (0.2, 0.03, 0.2), 40
"""The loss is stepped, so the search starts wide. Three parameters settle within this many evaluations."""


def size_loss(generated: Ellipses, known: Ellipses) -> float:
    """Return Eq. 8, with each difference taken without its sign and against the known axis, so that none cancel."""
    return float(np.tanh(np.mean(np.abs([generated.a / known.a - 1, generated.b / known.b - 1]))))


def fit_parameters(masked: MaskedClicks, known: Ellipses, device: str = "cpu") -> Parameters:
    """Return the parameters that best reproduce `known`, which has the true ellipse of each click."""
    if len(known) < FEWEST_ELLIPSES:
        return DEFAULTS
    start = np.array(astuple(DEFAULTS))
    fitted = optimize.minimize(
        lambda values: size_loss(masked.ellipses(Parameters(*values), device), known),
        start,
        method="Nelder-Mead",
        bounds=_BOUNDS,
        options={"initial_simplex": [start, *(start + np.diag(_FIRST_STEPS))], "maxfev": _MOST_EVALUATIONS},
    )
    return Parameters(*fitted.x.tolist())
