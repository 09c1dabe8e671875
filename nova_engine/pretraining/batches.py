"""Batches of simulated crops. Each is a function of the seed and the step alone, so a run resumes exactly."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator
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

FIELD_SIDE, CROP_SIDE, BATCH = 256, 128, 8
FIELDS_PER_ROUND, STEPS_PER_ROUND = 50, 100
MAGNIFIED_SHARE = 0.18
_LARGE_SIGMA = 8.0

Example = tuple[Floats, Targets]


class _Rounds(Dataset[list[Example]]):
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def __getitem__(self, index: int) -> list[Example]:
        rng = np.random.default_rng([self.seed, 0, index])
        return [_example(_field_as_shown(rng)) for _ in range(FIELDS_PER_ROUND)]


def simulated_batches(seed: int, steps: range, workers: int) -> Iterator[Example]:
    """Yield one batch for each step. `workers` processes simulate ahead, and with none this process does."""
    rounds = range(steps.start // STEPS_PER_ROUND, -(-steps.stop // STEPS_PER_ROUND))
    loader = DataLoader(_Rounds(seed), batch_size=None, sampler=rounds, num_workers=workers, collate_fn=list)
    for index, fields in zip(rounds, loader, strict=True):
        for step in range(max(index * STEPS_PER_ROUND, steps.start), min((index + 1) * STEPS_PER_ROUND, steps.stop)):
            rng = np.random.default_rng([seed, 1, step])
            crops = [_crop(rng, *fields[row]) for row in rng.choice(len(fields), BATCH, replace=False)]
            yield np.stack([pixels for pixels, _ in crops]), Targets.stack([targets for _, targets in crops])


def _field_as_shown(rng: Generator) -> Field:
    """Simulate a field as the network is shown it: in S/N, and magnified if the detector would magnify it."""
    if chance(rng, MAGNIFIED_SHARE):
        field = simulate_field(rng, FIELD_SIDE // 2, magnified_recipe(rng))
        return replace(field, pixels=magnified(snr_image_of(field.pixels)), sources=field.sources.rescaled(2))
    field = simulate_field(rng, FIELD_SIDE)
    return replace(field, pixels=snr_image_of(field.pixels))


def _example(field: Field) -> Example:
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


def _crop(rng: Generator, pixels: Floats, targets: Targets) -> Example:
    left, bottom = rng.integers(-24, FIELD_SIDE - CROP_SIDE + 25, 2).clip(0, FIELD_SIDE - CROP_SIDE).tolist()
    window = Window(left, bottom, CROP_SIDE, turn=int(rng.integers(8)))
    return window.view(pixels) * rng.lognormal(0, 0.07), targets.cut(window)  # No estimate of the noise is exact.
