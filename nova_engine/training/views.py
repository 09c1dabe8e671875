"""A batch of crops in a weak and a strong view.

The crops lie one above another in a mosaic, with a blank crop between them, so that each step of the supervision is
one call for the whole batch.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.moments import matched_snr, surroundings
from nova_engine.geometry.windows import Window
from nova_engine.training.config import ViewSettings
from nova_engine.training.examples import REVIEWED, Examples, LabelledImage, Target
from nova_engine.training.targets import BACKGROUND_SNR, SOURCE_SNR

_LABEL_OFFSET = 0.3
"""A label lies up to this share of the side from its crop's centre, so that its surroundings are in view."""
_MILDEST_LIMIT = 0.6
"""Even a crop with no bright label may be dimmed this far, so that the two views always differ."""


@dataclass(frozen=True)
class Views:
    """A mosaic of crops as it is (`weak`), and as shallower exposures would show the same sky (`strong`)."""

    weak: LabelledImage
    strong: Floats
    dimming: Floats
    """For each crop, the factor by which the strong view multiplies the S/N."""
    faintest_source: float = SOURCE_SNR
    """The least S/N at which a source is asked for in the strong view."""

    @property
    def side(self) -> int:
        """The side of a crop, in pixels."""
        return self.strong.shape[1]

    @cached_property
    def crops(self) -> Floats:
        """The weak crops and then the strong ones, as (crops, side, side)."""
        return np.stack([self.weak.pixels, self.strong]).reshape(-1, 2 * self.side, self.side)[:, : self.side].copy()

    def visible[Kind: Ellipses](self, sources: Kind) -> Kind:
        """Return the sources that are bright enough to be asked for in the strong view."""
        return sources[self._snr_above_surroundings(sources) * self._dimming_at(sources) >= self.faintest_source]

    def traceable[Kind: Ellipses](self, sources: Kind) -> Kind:
        """Return the sources that show at all in the strong view, against their surroundings or against the sky."""
        snr = np.maximum(self._snr_above_surroundings(sources), matched_snr(self.weak.pixels, sources))
        return sources[snr * self._dimming_at(sources) >= BACKGROUND_SNR]

    def _dimming_at(self, sources: Ellipses) -> Floats:
        return self.dimming[((sources.y / self.side + 0.5) // 2).astype(int).clip(0, len(self.dimming) - 1)]

    def _snr_above_surroundings(self, sources: Ellipses) -> Floats:
        # In a nebula the sky's mesh is too coarse: a bright star in a dark lane lies below it.
        return matched_snr(self.weak.pixels, sources, surroundings(self.weak.pixels, sources, 3)[0])


def draw_views(examples: Examples, settings: ViewSettings, rng: Generator) -> Views:
    """Draw one batch: crops round labels, with each kind of label equally likely, and crops at random places."""
    kinds, side = np.flatnonzero(examples.counts.any(1)), settings.side
    crops = []
    for labelled in [True] * settings.labelled_crops + [False] * settings.other_crops:
        if labelled:
            kind = rng.choice(kinds)
            image = examples.images[
                rng.choice(len(examples.images), p=examples.counts[kind] / examples.counts[kind].sum())
            ]
            centre = rng.choice(_places(image, int(kind))) + rng.uniform(-_LABEL_OFFSET, _LABEL_OFFSET, 2) * side
        else:
            image = examples.images[int(rng.integers(len(examples.images)))]
            centre = rng.uniform(0, image.pixels.shape[::-1])
        last = np.maximum(np.array(image.pixels.shape[::-1]) - side, 0)
        left, bottom = np.clip(centre - side / 2, 0, last).astype(int).tolist()
        crops.append(_crop(image, Window(left, bottom, side, int(rng.integers(8)) * settings.flips)))
    weak = _mosaic(crops)
    # A bright source is dimmed furthest, so that each label also stands for the faint sources of its kind.
    brightest = np.ones(len(crops))
    np.maximum.at(
        brightest,
        np.repeat(range(len(crops)), [len(crop.sources) for crop in crops]),
        matched_snr(weak.pixels, weak.sources),
    )
    deepest = np.maximum(np.minimum(SOURCE_SNR / brightest, _MILDEST_LIMIT), settings.deepest_dimming)
    dimming = deepest ** rng.random(len(crops))
    by_row = dimming.repeat(2 * side)[:, None].astype(np.float32)
    noise = rng.standard_normal(weak.pixels.shape, dtype=np.float32)
    return Views(weak, by_row * weak.pixels + np.sqrt(1 - by_row**2) * noise, dimming, settings.faintest_source)


def _places(image: LabelledImage, kind: int) -> Floats:
    """Return the (x, y) places of one kind of `Target`."""
    if kind == Target.REVIEWED_AREA:
        return np.argwhere(image.coverage == REVIEWED)[:, ::-1].astype(float)
    return (image.rejections if kind == Target.REJECTION else image.sources).centres


def _crop(image: LabelledImage, window: Window) -> LabelledImage:
    def near(ellipses: Ellipses) -> Ellipses:
        moved = window.ellipses(ellipses)
        return moved[moved.on_frame((window.side, window.side), window.side / 4)]

    coverage = None if image.coverage is None else np.nan_to_num(window.pixels(image.coverage))
    return LabelledImage(window.pixels(image.pixels), near(image.sources), near(image.rejections), coverage)


def _mosaic(crops: list[LabelledImage]) -> LabelledImage:
    gap = np.full_like(crops[0].pixels, np.nan)
    pixels = np.concatenate([part for crop in crops for part in (crop.pixels, gap)])
    coverage = np.zeros((len(crops), 2, *gap.shape), np.float32)
    for row, crop in enumerate(crops):
        coverage[row, 0] = 0 if crop.coverage is None else crop.coverage
    sources = Ellipses.join(crop.sources.shifted(0, 2 * len(gap) * row) for row, crop in enumerate(crops))
    rejections = Ellipses.join(crop.rejections.shifted(0, 2 * len(gap) * row) for row, crop in enumerate(crops))
    return LabelledImage(pixels, sources, rejections, coverage.reshape(pixels.shape))
