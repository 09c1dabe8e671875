"""How pixel values become shades of grey."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats

Curve = Literal["zscale", "asinh", "log"]

_SINGLE_PRECISION_RANGE = 1e-4
"""Limits closer than this part of their value would lose the noise in a graphics card's single precision."""
_ASINH_SLOPE, _LOG_SLOPE = 2.0, 10.0
"""With these, both curves are close to linear over zscale's range, so the sky looks much the same under each."""
_WHITE_QUANTILE, _LEAST_WHITE = 0.9998, 2.5
"""The curves reach up to the brightest sources, but not so low on an empty frame that its noise is white."""
_SAMPLED_SIDE = 1024


@dataclass(frozen=True)
class Stretch:
    """A curve over the range from `low` to `high`, which turns pixel values into the shades that a viewer draws."""

    curve: Curve
    low: float
    high: float

    @property
    def keeps_values(self) -> bool:
        """Whether the shades are the pixel values themselves."""
        return self.curve == "zscale" and self.high - self.low >= _SINGLE_PRECISION_RANGE * abs(self.high)

    def shades(self, pixels: Floats) -> Floats:
        if self.keeps_values:
            return pixels
        scaled = ((pixels - self.low) / (self.high - self.low)).astype(np.float32, copy=False)
        if self.curve == "asinh":
            return np.arcsinh(_ASINH_SLOPE * scaled)
        return np.log1p(_LOG_SLOPE * scaled.clip(0)) if self.curve == "log" else scaled

    def values(self, shades: ArrayLike) -> Floats:
        """Return the pixel values that have these shades."""
        scaled = np.asarray(shades, float)
        if self.keeps_values:
            return scaled
        if self.curve != "zscale":
            scaled = np.sinh(scaled) / _ASINH_SLOPE if self.curve == "asinh" else np.expm1(scaled) / _LOG_SLOPE
        return self.low + scaled * (self.high - self.low)

    def black_and_white(self, shades: Floats) -> tuple[float, float]:
        """Return the shades to draw as black and as white."""
        if self.curve == "zscale":
            return (self.low, self.high) if self.keeps_values else (0.0, 1.0)
        sample = shades[:: len(shades) // _SAMPLED_SIDE + 1, :: shades.shape[1] // _SAMPLED_SIDE + 1]
        white = np.quantile(np.append(sample[np.isfinite(sample)], 0), _WHITE_QUANTILE)
        return 0.0, max(float(white), _LEAST_WHITE)


def smoothed(pixels: Floats, sigma: float) -> Floats:
    """Smooth with a Gaussian of `sigma` pixels. Blank pixels stay blank, and do not darken their neighbours."""
    if not sigma:
        return pixels
    if (good := np.isfinite(pixels)).all():
        return ndimage.gaussian_filter(pixels, sigma)
    total, weight = (ndimage.gaussian_filter(plane, sigma) for plane in (np.where(good, pixels, 0), good.astype("f4")))
    return np.divide(total, weight, out=np.full_like(total, np.nan), where=good)
