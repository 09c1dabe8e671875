"""A part of a frame, ready to be measured."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nova_engine.background.sky import Sky
from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.io.frame import Frame
from nova_engine.photometry.settings import Photometry


@dataclass(frozen=True)
class Patch:
    """In the sky's `unit`, so that single precision holds any frame."""

    light: Floats
    """With the sky taken off. NaN where blank."""
    variance: Floats
    """Of the sky, or of the sky and the sources where the file gives that."""
    per_light: float
    """The variance that a unit of light adds: 0 if the gain is unknown, or if `variance` holds it already."""
    saturated: Mask

    @classmethod
    def of(cls, frame: Frame, sky: Sky, part: tuple[slice, slice], settings: Photometry) -> Self:
        noise, unit = sky.scaled_noise(part), sky.unit or 1.0
        light, variance = sky.snr_image[part] * noise, noise**2
        per_light = 1 / (settings.gain * unit) if settings.gain else 0.0
        if frame.variance is not None and (known := ~np.isnan(light)).any():
            given = frame.variance.values[part]
            if frame.variance.relative:
                given = given * np.median(variance[known] / given[known])
            else:
                given, per_light = given / unit**2, per_light * frame.variance.of_sky
            variance = np.where(known, given, variance).astype(np.float32)
        saturated = frame.pixels[part] >= (settings.saturation or np.inf)
        return cls(
            light, variance, per_light, saturated if frame.saturated is None else saturated | frame.saturated[part]
        )

    @cached_property
    def total_variance(self) -> Floats:
        return self.variance + np.float32(self.per_light) * np.fmax(self.light, 0)
