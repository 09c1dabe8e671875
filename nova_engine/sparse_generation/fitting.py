"""Step 5 of the paper: its three parameters, fitted where the full ellipses are known."""

from dataclasses import astuple

import numpy as np
import torch
from scipy import optimize

from nova_engine.geometry.ellipses import Ellipses
from nova_engine.sparse_generation.clicks import MaskedClicks
from nova_engine.sparse_generation.staircase import CPU, DEFAULTS, Parameters

FEWEST_ELLIPSES = 10
"""Fewer would fit their own noise."""
_BOUNDS = ((0.05, 0.8), (0.01, 0.3), (0.5, 2.0))


def size_loss(generated: Ellipses, known: Ellipses) -> float:
    """Eq. 8, with each difference taken without its sign and against the known axis, so that none cancel."""
    return float(np.tanh(np.mean(np.abs([generated.a / known.a - 1, generated.b / known.b - 1]))))


def fit_parameters(masked: MaskedClicks, known: Ellipses, device: torch.device = CPU) -> Parameters:
    """`known` has the true ellipse of each click."""
    if len(known) < FEWEST_ELLIPSES:
        return DEFAULTS
    start = np.array(astuple(DEFAULTS))
    fitted = optimize.minimize(
        lambda values: size_loss(masked.ellipses(Parameters(*values), device), known),
        start,
        method="Nelder-Mead",
        bounds=_BOUNDS,
        options={"initial_simplex": [start, *(start + np.diag([0.2, 0.03, 0.2]))], "maxfev": 40},
    )
    return Parameters(*fitted.x.tolist())
