"""Fitting a model's calibration on simulated fields that its network was not trained on."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import batched, chain, pairwise

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from nova_engine.detection.evidence import OF_FRAME
from nova_engine.detection.search import SCORE_FLOOR, gather_evidence, propose
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.matching import pair_up
from nova_engine.network.calibration import Calibration, Layer
from nova_engine.network.model import Model
from nova_engine.parallel import core_count, in_processes
from nova_engine.simulation.draws import chance, log_uniform
from nova_engine.simulation.field import Field, simulate_field
from nova_engine.simulation.recipe import Recipe, magnified_recipe, random_recipe
from nova_engine.training.targets import SOURCE_SNR

HIDDEN_LAYERS, STEPS, BATCH = (128, 64, 32), 30_000, 512
SHRINKAGE = 0.002
"""The weight of a penalty on corrections, which keeps the network's own odds wherever the examples allow it."""
NOISE_SNR = 3.2
"""A source below this S/N is detected only where the noise lifts it, so its detection counts as false."""
_FIELDS_TO_A_TASK = 50
_FEWEST = 200
"""With fewer real or fewer false detections than this, there is nothing to fit."""

Judged = tuple[Mapping[str, Floats], Floats]
"""The evidence for the detections of one field, and the true S/N of each."""


def calibration_field(rng: Generator) -> Field:
    """Simulate a field of any kind that the detector searches, with enough stars to measure its PSF on."""
    if chance(rng, 0.2):
        return simulate_field(rng, 128, magnified_recipe(rng))
    recipe = replace(random_recipe(rng), doubled=chance(rng, 0.08))
    if chance(rng, 0.1):  # The network merges rings and trails that overlap, so here the fit has most to add.
        odd = Recipe(log_uniform(rng, 1.5, 3.5), log_uniform(rng, 0.04, 0.25), defects=0.3, odd_optics=1)
        return simulate_field(rng, 320, odd)
    return simulate_field(rng, 192 if recipe.crowding > 0.06 else 288, recipe)


def true_snr(found: Ellipses, field: Field, likely: Floats) -> Floats:
    """Return the true S/N of the source that each detection lies on, or 0 if it lies on none.

    Where two detections lie on one source, it goes to the one that is more `likely`.
    """
    snr, size = np.zeros(len(found)), field.sources.size
    circles = Ellipses.circles(field.sources.centres, np.maximum(size, np.minimum(0.4 + size, 1.5)))
    free = field.snr >= NOISE_SNR
    for rank in np.unique(likely)[::-1]:
        for chosen in (field.snr >= SOURCE_SNR, field.snr < SOURCE_SNR):
            sources, rows = np.flatnonzero(chosen & free), np.flatnonzero((snr == 0) & (likely == rank))
            partner = pair_up(circles[sources], found.centres[rows])
            paired = sources[partner[partner >= 0]]
            snr[rows[partner >= 0]], free[paired] = field.snr[paired], False
    return snr


def verdicts(snr: Floats) -> Floats:
    """Return 1 for each detection of a source, NaN if that source is too faint to be asked for, and otherwise 0."""
    return np.select([snr >= SOURCE_SNR, snr >= NOISE_SNR], [1, np.nan], 0)


def judged_detections(model: Model, fields: int, seed: int) -> Iterator[Judged]:
    """Yield the evidence and the true S/N of the detections of each of some simulated fields, using every core."""
    parts = list(batched(range(fields), _FIELDS_TO_A_TASK, strict=False))
    processes = max(1, min(len(parts), core_count()))
    return chain.from_iterable(in_processes(partial(_judged, model, seed), parts, processes))


def _judged(model: Model, seed: int, numbers: Iterable[int]) -> list[Judged]:
    judged: list[Judged] = []
    for number in numbers:
        field = calibration_field(np.random.default_rng([seed, 2, number]))
        exposure = Exposure.of_pixels(field.pixels)
        found, evidence = gather_evidence(exposure, propose(model, exposure, SCORE_FLOOR), fit=True)
        kept = evidence["fitted"] * (1 - evidence["dropped"])
        judged.append((evidence, true_snr(found, field, kept * (1 + (found.confidence > 0.5)))))
    return judged


def fit_calibration(judged: Iterable[Judged], seed: int = 0) -> Calibration | None:
    """Fit the perceptron to the verdicts. Return None for a model that finds too little."""
    fields = [(evidence, verdicts(snr)) for evidence, snr in judged if len(snr)]
    real = np.concatenate([[], *(verdict for _, verdict in fields)])
    if min(np.sum(real == 0), np.sum(real == 1)) < _FEWEST:
        return None
    names = sorted({name for evidence, _ in fields for name in evidence} - {"duplicate"})
    inputs = np.concatenate([np.column_stack([evidence[name] for name in names]) for evidence, _ in fields])
    # A crowded field would otherwise count for a hundred sparse ones.
    weight = np.concatenate([np.full(len(verdict), (len(verdict) + 50) ** -0.7) for _, verdict in fields])
    inputs, real, weight = (values[~np.isnan(real)] for values in (inputs, real, weight))
    odds = inputs[:, names.index("odds")]
    # Without noise on what is the same over a whole frame, the perceptron would learn to recognise each field.
    jitter = np.where(np.isin(names, OF_FRAME), 0.4, 0.03)
    mean, scale = inputs.mean(0), inputs.std(0) + 0.05
    first, *others = _trained_layers((inputs - mean) / scale, odds, jitter, real, weight / weight.sum(), seed)
    first = first[0] / scale[:, None], first[1] - (mean / scale) @ first[0]
    layers = (
        Layer(weights=weights.round(4).tolist(), biases=biases.round(4).tolist())
        for weights, biases in (first, *others)
    )
    return Calibration(inputs=tuple(names), layers=tuple(layers))


def _trained_layers(
    inputs: Floats, odds: Floats, jitter: Floats, real: Floats, share: Floats, seed: int
) -> list[tuple[Floats, Floats]]:
    """Return the weights and biases of each layer. Each row is drawn into a batch with the probability `share`."""
    torch.manual_seed(seed)
    layers = [nn.Linear(*sizes) for sizes in pairwise((inputs.shape[1], *HIDDEN_LAYERS, 1))]
    perceptron = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))[:-1]
    steps = min(STEPS, len(real))
    optimiser = torch.optim.AdamW(perceptron.parameters(), weight_decay=0.2, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, steps)
    features, offsets, noise, targets = (torch.tensor(each).float() for each in (inputs, odds, jitter, real))
    for rows in np.random.default_rng(seed).choice(len(real), (steps, BATCH), p=share):
        optimiser.zero_grad()
        correction = perceptron(features[rows] + noise * torch.randn(BATCH, len(noise)))[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(offsets[rows] + correction, targets[rows])
        (loss + SHRINKAGE * (correction.square() + 1).log().mean()).backward()
        optimiser.step()
        schedule.step()
    return [(layer.weight.detach().double().numpy().T, layer.bias.detach().double().numpy()) for layer in layers]
