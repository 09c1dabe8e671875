"""Batches of simulated crops. Each is a function of the seed and the step alone, so a run resumes exactly."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from torch.utils.data import DataLoader, Dataset

from nova_engine.detector.encoding import cores
from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.footprints import covered
from nova_engine.geometry.windows import Window
from nova_engine.imaging.sky import significance
from nova_engine.simulation.field import Field, simulate_field
from nova_engine.training.targets import BACKGROUND_SNR, SOURCE_SNR, Targets, paint_targets

FIELD_SIDE, CROP_SIDE, BATCH = 256, 128, 8
FIELDS_PER_ROUND, STEPS_PER_ROUND = 50, 100


class _Rounds(Dataset[list[Field]]):
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def __getitem__(self, index: int) -> list[Field]:
        rng = np.random.default_rng([self.seed, 0, index])
        fields = (simulate_field(rng, FIELD_SIDE) for _ in range(FIELDS_PER_ROUND))
        return [replace(field, pixels=significance(field.pixels)) for field in fields]


def simulated_batches(seed: int, steps: range, workers: int) -> Iterator[tuple[Floats, Targets]]:
    """One batch for each step. `workers` processes simulate ahead; with none, this process does."""
    rounds = range(steps.start // STEPS_PER_ROUND, -(-steps.stop // STEPS_PER_ROUND))
    loader = DataLoader(_Rounds(seed), batch_size=None, sampler=rounds, num_workers=workers, collate_fn=list)
    for index, fields in zip(rounds, loader, strict=True):
        for step in range(max(index * STEPS_PER_ROUND, steps.start), min((index + 1) * STEPS_PER_ROUND, steps.stop)):
            rng = np.random.default_rng([seed, 1, step])
            crops = [_crop(rng, fields[row]) for row in rng.choice(len(fields), BATCH, replace=False)]
            yield np.stack([pixels for pixels, _ in crops]), Targets.stack([targets for _, targets in crops])


def _crop(rng: Generator, field: Field) -> tuple[Floats, Targets]:
    left, bottom = rng.integers(-24, FIELD_SIDE - CROP_SIDE + 25, 2).clip(0, FIELD_SIDE - CROP_SIDE).tolist()
    window = Window(left, bottom, CROP_SIDE, turn=int(rng.integers(8)))
    pixels = window.pixels(field.pixels) * rng.lognormal(0, 0.1)  # No estimate of the noise is exact.
    sources = window.ellipses(replace(field.sources, score=field.snr)[field.snr >= SOURCE_SNR])
    # Faint round stars outnumber all else, but it is the bright, large and elongated that teach shapes.
    telling = (sources.score / 15).clip(0.3, 2) * (sources.size / 1.5).clip(1, 3)
    telling *= np.where(sources.score > 15, (sources.a / sources.b).clip(1, 2), 1)
    sources = replace(sources, score=np.ones(len(sources)))
    marginal = window.ellipses(field.sources[(field.snr >= BACKGROUND_SNR) & (field.snr < SOURCE_SNR)])
    targets = paint_targets(sources, pixels.shape, ~covered(cores(marginal), pixels.shape) * np.float32(1), telling)
    # Unweighted, a crowded crop would count for a hundred sparse ones, and a wide core for ten narrow ones.
    weight = (len(sources) + 15) ** -0.7
    core_area = np.median(cores(sources).size) ** 2 if len(sources) else 2.0
    targets.confidence_weight[:] *= weight * min(1, 2 / core_area) ** 0.75
    targets.geometry_weight[:] *= weight
    return pixels, targets
