"""Batches of simulated crops. Each is a function of the seed and the step alone, so a run resumes exactly."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from nova_engine.background.scales import magnified
from nova_engine.background.sky import snr_image_of
from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.footprints import covered
from nova_engine.geometry.windows import Window
from nova_engine.network.encoding import cores
from nova_engine.simulation.draws import chance
from nova_engine.simulation.field import Field, simulate_field
from nova_engine.simulation.recipe import magnified_recipe
from nova_engine.training.targets import BACKGROUND_SNR, SOURCE_SNR, Targets, paint_targets

FIELD_SIDE, CROP_SIDE = 256, 128
MAGNIFIED_SHARE = 0.18
FIELDS_AT_ONCE = 25
"""A simulator hands over this many fields at a time."""
_LARGE_SIGMA = 8.0

type Batch = tuple[Tensor, Targets]


@dataclass(frozen=True)
class Sampling:
    """How batches are drawn. The crops of each round of steps come from one pool of fields, which stays on the device.

    Simulating a field takes far longer than learning from it, so each field gives many crops.
    """

    crops: int
    """In a batch."""
    fields: int
    """In a round's pool. It is a multiple of `FIELDS_AT_ONCE`."""
    steps: int
    """In a round."""


class _Fields(Dataset[tuple[Tensor, ...]]):
    """The pixels and target maps of simulated fields, as a flat tuple, which a data loader can pin in memory."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        rng = np.random.default_rng([self.seed, 0, index])
        pixels, targets = zip(*(_example(_field_as_shown(rng)) for _ in range(FIELDS_AT_ONCE)), strict=True)
        return tuple(map(torch.from_numpy, (np.stack(pixels), *vars(Targets.stack(list(targets))).values())))


def simulated_batches(
    seed: int, steps: range, sampling: Sampling, device: torch.device, workers: int
) -> Iterator[Batch]:
    """Yield one batch on the device for each step. `workers` processes simulate ahead, and with none this one does."""
    rounds = range(steps.start // sampling.steps, -(-steps.stop // sampling.steps))
    parts = sampling.fields // FIELDS_AT_ONCE
    loader = DataLoader(
        _Fields(seed),
        batch_size=None,
        sampler=range(rounds.start * parts, rounds.stop * parts),
        num_workers=workers,
        prefetch_factor=parts // workers + 2 if workers else None,
        pin_memory=device.type == "cuda",
    )
    uploaded = ([maps.to(device, non_blocking=True) for maps in part] for part in loader)
    for index, pool in zip(rounds, batched(uploaded, parts, strict=True), strict=True):
        pixels, *targets = map(torch.cat, zip(*pool, strict=True))
        for step in range(max(index * sampling.steps, steps.start), min((index + 1) * sampling.steps, steps.stop)):
            yield _crops(np.random.default_rng([seed, 1, step]), pixels, Targets(*targets), sampling.crops)


def _field_as_shown(rng: Generator) -> Field:
    """Simulate a field as the network is shown it: in S/N, and magnified if the detector would magnify it."""
    if chance(rng, MAGNIFIED_SHARE):
        field = simulate_field(rng, FIELD_SIDE // 2, magnified_recipe(rng))
        return replace(field, pixels=magnified(snr_image_of(field.pixels)), sources=field.sources.rescaled(2))
    field = simulate_field(rng, FIELD_SIDE)
    return replace(field, pixels=snr_image_of(field.pixels))


def _example(field: Field) -> tuple[Floats, Targets]:
    shape, taught = field.pixels.shape, field.snr >= SOURCE_SNR
    sources, snr = field.sources[taught], field.snr[taught]
    # Faint round stars outnumber all else, but it is the bright, large and elongated that teach shapes.
    telling = (snr / 15).clip(0.3, 2) * (sources.size / 1.5).clip(1, 3)
    telling *= np.where(snr > 15, (sources.a / sources.b).clip(1, 3), 1)
    marginal = field.sources[(field.snr >= BACKGROUND_SNR) & ~taught]
    targets = paint_targets(sources, shape, ~covered(cores(marginal), shape) * np.float32(1), telling)
    # Unweighted, a crowded crop would count for a hundred sparse ones, and a wide core for ten narrow ones.
    weight = (sources.on_frame(shape).sum() * (CROP_SIDE / FIELD_SIDE) ** 2 + 15) ** -0.7
    core_area = np.median(cores(sources).size) ** 2 if len(sources) else 2.0
    targets.confidence_weight[:] *= weight * min(1, 2 / core_area) ** 0.75
    targets.geometry_weight[:] *= weight
    # Nor should a large galaxy's core count for a hundred stars.
    large = sources[sources.size > _LARGE_SIGMA]
    for galaxy in (large[[row]] for row in range(len(large))):
        targets.confidence_weight[covered(cores(galaxy).grown(1.3), shape)] *= _LARGE_SIGMA / galaxy.size[0]
    return field.pixels, targets


def _crops(rng: Generator, pixels: Tensor, targets: Targets, count: int) -> Batch:
    """Cut one window from each of some fields of a pool."""
    rows = torch.from_numpy(rng.choice(len(pixels), count, replace=False)).to(pixels.device)
    left, bottom = rng.integers(-24, FIELD_SIDE - CROP_SIDE + 25, 2).clip(0, FIELD_SIDE - CROP_SIDE).tolist()
    window = Window(left, bottom, CROP_SIDE, turn=int(rng.integers(8)))
    error_of_noise = pixels.new_tensor(rng.lognormal(0, 0.07, (count, 1, 1)))  # No estimate of the noise is exact.
    return window.view(pixels[rows]) * error_of_noise, targets.map(lambda maps: maps[rows]).cut(window)
