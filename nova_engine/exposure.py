"""A frame together with what is measured on it before anything is detected."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from nova_engine.background.arrays import Array, Arrays
from nova_engine.background.scales import BINNING, SMALLEST_SIDE, bin_pixels
from nova_engine.background.sky import Sky, measure_sky, snr_image_of
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.frame import Frame


@dataclass(frozen=True, eq=False)
class Exposure:
    """A frame with its sky and noise. Each is measured when it is first asked for."""

    frame: Frame

    @classmethod
    def of_pixels(cls, pixels: Floats) -> Self:
        """Make an exposure of bare pixels, in which NaN marks the blank ones."""
        return cls(Frame(Path(), 0, pixels))

    @property
    def pixels(self) -> Floats:
        """The frame's pixels, with NaN where a mask rules one out."""
        return self.frame.good_pixels

    @cached_property
    def sky(self) -> Sky:
        return measure_sky(self.pixels)

    @property
    def snr_image(self) -> Floats:
        return self.sky.snr_image

    def snr_image_in(self, arrays: Arrays) -> Array:
        """Made there, unless it is known already. Only the host's copy is kept."""
        if "sky" in vars(self):
            return arrays.upload(self.snr_image)
        sky = measure_sky(self.pixels, arrays)
        vars(self)["sky"] = replace(sky, snr_image=arrays.download(sky.snr_image))
        return sky.snr_image

    @cached_property
    def binned(self) -> dict[int, Floats]:
        """By the side of a bin. Each has a sky of its own, since the finer one has taken in the widest sources."""
        levels, pixels, blank, factor = {}, self.pixels, self.snr_image, BINNING
        while min(pixels.shape) >= BINNING * SMALLEST_SIDE and factor <= BINNING**3:
            pixels = blank = bin_pixels(pixels, blank, BINNING)
            levels[factor], factor = snr_image_of(pixels), factor * BINNING
        return levels

    @cached_property
    def halved(self) -> Floats:
        return snr_image_of(bin_pixels(self.pixels, self.snr_image, 2))
