"""Fitting a model's calibration on simulated fields that it was not trained on."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from nova_engine.detection.search import find_sources
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.matching import pair_up
from nova_engine.network.calibration import UNCHANGED, Calibration, features
from nova_engine.network.model import Model
from nova_engine.simulation.field import Field, simulate_field
from nova_engine.sources import Sources
from nova_engine.training.targets import BACKGROUND_SNR, SOURCE_SNR

FIELD_SIDE = 384
_FEWEST = 200


def verdicts(found: Ellipses, field: Field) -> Floats:
    """1 within a sigma, or 1.5 px, of a source; NaN if that source is too faint to be asked for; else 0."""
    verdict = np.zeros(len(found))
    for chosen, value in (
        (field.snr >= SOURCE_SNR, 1),
        ((field.snr >= BACKGROUND_SNR) & (field.snr < SOURCE_SNR), np.nan),
    ):
        sources, free = field.sources[chosen], np.flatnonzero(verdict == 0)
        verdict[free[pair_up(Ellipses.circles(sources.centres, sources.size.clip(1.5)), found.centres[free]) >= 0]] = (
            value
        )
    return verdict


def judged_detections(model: Model, fields: int, seed: int) -> Iterator[tuple[Sources, Floats, Floats]]:
    """For each field: its detections, their verdicts, and its S/N."""
    rng = np.random.default_rng([seed, 2])
    for _ in range(fields):
        field = simulate_field(rng, FIELD_SIDE)
        found = find_sources(model, image := Exposure.of_pixels(field.pixels))
        yield found, verdicts(found, field), image.snr_image


def fit_calibration(model: Model, fields: int, seed: int) -> Calibration | None:
    """None for a model that finds too little to fit."""
    rows = [np.empty((0, len(UNCHANGED) + 2))]
    for found, verdict, snr_image in judged_detections(model, fields, seed):
        # A crowded field would otherwise count for a hundred sparse ones.
        weight = np.full(len(found), 1 / (len(found) + 50))
        rows.append(np.column_stack([features(found, snr_image), verdict, weight])[~np.isnan(verdict)])
    table = np.concatenate(rows)
    inputs, real, weight = table[:, :-2], table[:, -2], table[:, -1]
    if min(real.sum(), (1 - real).sum()) < _FEWEST:
        return None

    def loss(values: Floats) -> tuple[float, Floats]:
        odds = inputs @ values
        return float(weight @ (np.logaddexp(0, odds) - real * odds)), inputs.T @ (weight * (special.expit(odds) - real))

    return Calibration(weights=optimize.minimize(loss, UNCHANGED, jac=True).x.round(4).tolist())
