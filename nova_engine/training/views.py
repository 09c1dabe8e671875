"""The weak and strong views of a crop. Neither is flipped: flips would erase what is fixed to the detector."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.moments import matched_snr, surroundings
from nova_engine.geometry.windows import Window
from nova_engine.training.targets import BACKGROUND_SNR, SOURCE_SNR

CROP_SIDE = 64


@dataclass(frozen=True)
class LabelledImage:
    """Significance, with the user's sources and rejections. Their scores are those that the first model gave."""

    pixels: Floats
    sources: Ellipses
    rejections: Ellipses


@dataclass(frozen=True)
class Views:
    """`weak` is the crop as it is. `strong` is the same sky in a shallower exposure, `dimming` times as significant."""

    weak: LabelledImage
    strong: Floats
    dimming: float

    def visible(self, sources: Ellipses) -> Ellipses:
        """The sources that can fairly be asked for in the strong view."""
        return sources[self._snr_above_surroundings(sources) * self.dimming >= SOURCE_SNR]

    def traceable(self, sources: Ellipses) -> Ellipses:
        """The sources that still show at all in the strong view, against their surroundings or against the sky."""
        snr = np.maximum(self._snr_above_surroundings(sources), matched_snr(self.weak.pixels, sources))
        return sources[snr * self.dimming >= BACKGROUND_SNR]

    def _snr_above_surroundings(self, sources: Ellipses) -> Floats:
        # In a nebula the sky's mesh is too coarse: a bright star in a dark lane lies below it.
        return matched_snr(self.weak.pixels, sources, surroundings(self.weak.pixels, sources, 3)[0])


class ViewSampler:
    """Draws crops round the labels, and anywhere at all."""

    def __init__(self, images: list[LabelledImage], rng: Generator) -> None:
        self.images, self.rng = images, rng
        sources = [(image, point) for image in images for point in image.sources.centres]
        rejections = [(image, point) for image in images for point in image.rejections.centres]
        self.kinds = [kind for kind in (sources, rejections) if kind]

    def at_a_label(self) -> Views:
        kind = self.kinds[self.rng.integers(len(self.kinds))]
        image, point = kind[self.rng.integers(len(kind))]
        return self._views(image, point + self.rng.uniform(-0.3, 0.3, 2) * CROP_SIDE)

    def anywhere(self) -> Views:
        image = self.images[self.rng.integers(len(self.images))]
        return self._views(image, self.rng.uniform(0, image.pixels.shape[::-1]))

    def _views(self, image: LabelledImage, centre: Floats) -> Views:
        last = np.maximum(np.array(image.pixels.shape[::-1]) - CROP_SIDE, 0)
        left, bottom = np.clip(centre - CROP_SIDE / 2, 0, last).astype(int).tolist()
        window = Window(left, bottom, CROP_SIDE)
        weak = LabelledImage(
            window.pixels(image.pixels), window.ellipses(image.sources), window.ellipses(image.rejections)
        )
        # A bright source is dimmed furthest, so that each click also stands for the faint sources of its kind.
        brightest = matched_snr(weak.pixels, weak.sources).max(initial=0)
        deepest = np.clip(SOURCE_SNR / max(brightest, 1), 0.02, 0.6)
        dimming = float(deepest ** self.rng.random())
        noise = self.rng.standard_normal(weak.pixels.shape, dtype=np.float32)
        return Views(weak, dimming * weak.pixels + (1 - dimming**2) ** 0.5 * noise, dimming)
