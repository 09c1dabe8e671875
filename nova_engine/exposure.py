"""A frame together with what is measured on it before anything is detected."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from nova_engine.background.arrays import Array, Arrays
from nova_engine.background.scales import BINNING, SMALLEST_SIDE, bin_pixels
from nova_engine.background.sky import Sky, measure_sky, snr_image_of
from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.io.frame import Frame
from nova_engine.io.hdus import card

if TYPE_CHECKING:
    from nova_engine.psf.table import Psf


@dataclass(frozen=True, eq=False)
class Exposure:
    """A frame with its sky and noise. Each is measured when it is first asked for."""

    frame: Frame
    given_psf: "Psf | None" = None
    given_gain: float | None = None
    given_saturation: float | None = None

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

    @cached_property
    def psf(self) -> "Psf":
        """The user's PSF, or else the one measured on the frame's stars."""
        from nova_engine.psf.measure import measure_psf  # numba is slow to import.

        return self.given_psf or measure_psf(self.snr_image, self.saturated).psf

    @cached_property
    def saturation(self) -> float | None:
        """The level at and above which a pixel is saturated, or None if there is none."""
        return self.given_saturation or self._positive_card("SATURATE", "SATLEVEL")

    @cached_property
    def saturated(self) -> Mask | None:
        """The saturated pixels, by their level or the file's own flags, or None if there are none."""
        flagged = self.frame.saturated
        if self.saturation is not None:
            high = self.frame.pixels >= self.saturation
            flagged = high if flagged is None else flagged | high
        return flagged if flagged is not None and flagged.any() else None

    @cached_property
    def gain(self) -> float | None:
        """Electrons to a unit of the pixels, or None if that is not known."""
        return self.given_gain or self._positive_card("EGAIN", "GAIN")

    @property
    def notices(self) -> tuple[str, ...]:
        """What the user should know about these measurements, in whole sentences."""
        measured = self.given_psf or self.psf.stars
        return () if measured else ("No star was found to measure the PSF on, so a Moffat profile is assumed.",)

    def _positive_card(self, *names: str) -> float | None:
        values = (card(self.frame.header, name) for name in names)
        return next((float(value) for value in values if type(value) in (int, float) and value > 0), None)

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
