"""A batch of crops in a weak and a strong view.

The crops lie one above another on a sheet, with a blank crop between them, so that each step of the supervision is
one call for the whole batch.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from nova_engine.geometry.ellipses import AnyEllipses, Ellipses, Floats
from nova_engine.geometry.moments import matched_snr, surroundings
from nova_engine.geometry.windows import Window
from nova_engine.training.config import ViewSettings
from nova_engine.training.examples import REVIEWED, Examples, LabelledImage
from nova_engine.training.targets import BACKGROUND_SNR, SOURCE_SNR


@dataclass(frozen=True)
class Views:
    """`weak` is the sheet as it is. `strong` is the same sky in shallower exposures, `dimming` times as significant."""

    weak: LabelledImage
    strong: Floats
    dimming: Floats
    """For each crop."""

    @property
    def side(self) -> int:
        return self.strong.shape[1]

    @cached_property
    def crops(self) -> Floats:
        """The weak crops and then the strong ones, as (crops, side, side)."""
        return np.stack([self.weak.pixels, self.strong]).reshape(-1, 2 * self.side, self.side)[:, : self.side].copy()

    def visible(self, sources: AnyEllipses) -> AnyEllipses:
        """The sources that can fairly be asked for in the strong view."""
        return sources[self._snr_above_surroundings(sources) * self._dimming_at(sources) >= SOURCE_SNR]

    def traceable(self, sources: AnyEllipses) -> AnyEllipses:
        """The sources that still show at all in the strong view, against their surroundings or against the sky."""
        snr = np.maximum(self._snr_above_surroundings(sources), matched_snr(self.weak.pixels, sources))
        return sources[snr * self._dimming_at(sources) >= BACKGROUND_SNR]

    def _dimming_at(self, sources: Ellipses) -> Floats:
        return self.dimming[((sources.y / self.side + 0.5) // 2).astype(int).clip(0, len(self.dimming) - 1)]

    def _snr_above_surroundings(self, sources: Ellipses) -> Floats:
        # In a nebula the sky's mesh is too coarse: a bright star in a dark lane lies below it.
        return matched_snr(self.weak.pixels, sources, surroundings(self.weak.pixels, sources, 3)[0])


def draw_views(examples: Examples, settings: ViewSettings, rng: Generator) -> Views:
    """Crops round labels, each kind of label as often as another, and crops anywhere at all."""
    kinds, side = np.flatnonzero(examples.counts.any(1)), settings.side
    crops = []
    for labelled in [True] * settings.labelled_crops + [False] * settings.other_crops:
        if labelled:
            kind = rng.choice(kinds)
            image = examples.images[
                rng.choice(len(examples.images), p=examples.counts[kind] / examples.counts[kind].sum())
            ]
            centre = rng.choice(_places(image, kind)) + rng.uniform(-0.3, 0.3, 2) * side
        else:
            image = examples.images[int(rng.integers(len(examples.images)))]
            centre = rng.uniform(0, image.pixels.shape[::-1])
        last = np.maximum(np.array(image.pixels.shape[::-1]) - side, 0)
        left, bottom = np.clip(centre - side / 2, 0, last).astype(int).tolist()
        crops.append(_crop(image, Window(left, bottom, side, int(rng.integers(8)) * settings.flips)))
    weak = _sheet(crops)
    # A bright source is dimmed furthest, so that each label also stands for the faint sources of its kind.
    brightest = np.ones(len(crops))
    np.maximum.at(
        brightest,
        np.repeat(range(len(crops)), [len(crop.sources) for crop in crops]),
        matched_snr(weak.pixels, weak.sources),
    )
    dimming = np.maximum(np.minimum(SOURCE_SNR / brightest, 0.6), settings.deepest_dimming) ** rng.random(len(crops))
    by_row = dimming.repeat(2 * side)[:, None].astype(np.float32)
    noise = rng.standard_normal(weak.pixels.shape, dtype=np.float32)
    return Views(weak, by_row * weak.pixels + np.sqrt(1 - by_row**2) * noise, dimming)


def _places(image: LabelledImage, kind: int) -> Floats:
    if kind < 2:
        return (image.sources, image.rejections)[kind].centres
    return np.argwhere(image.coverage == REVIEWED)[:, ::-1].astype(float)


def _crop(image: LabelledImage, window: Window) -> LabelledImage:
    def near(ellipses: Ellipses) -> Ellipses:
        moved = window.ellipses(ellipses)
        return moved[moved.on_frame((window.side, window.side), window.side / 4)]

    coverage = None if image.coverage is None else np.nan_to_num(window.pixels(image.coverage))
    return LabelledImage(window.pixels(image.pixels), near(image.sources), near(image.rejections), coverage)


def _sheet(crops: list[LabelledImage]) -> LabelledImage:
    gap = np.full_like(crops[0].pixels, np.nan)
    pixels = np.concatenate([part for crop in crops for part in (crop.pixels, gap)])
    coverage = np.zeros((len(crops), 2, *gap.shape), np.float32)
    for row, crop in enumerate(crops):
        coverage[row, 0] = 0 if crop.coverage is None else crop.coverage
    sources = Ellipses.join(crop.sources.shifted(0, 2 * len(gap) * row) for row, crop in enumerate(crops))
    rejections = Ellipses.join(crop.rejections.shifted(0, 2 * len(gap) * row) for row, crop in enumerate(crops))
    return LabelledImage(pixels, sources, rejections, coverage.reshape(pixels.shape))
