"""A part of a frame, ready to be fitted and measured."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats, Mask

_FEW_COUNTS = 0.15
"""Where this share of adjacent pixels are equal, their values are a few whole counts. It is about 4 to a pixel."""
_SMALLEST_COUNT = 0.3
"""A step below this share of the noise is rounding, or the floor of a clipped frame. At 4 counts a pixel it is 0.5."""
_SAMPLE_ROWS = 64
_DISTRUSTED = 4.0
"""A file's variance of sky and sources sets a weight only where it is this many times the sky's, on a faint pixel."""
_FAINT_SNR = 5.0


@dataclass(frozen=True)
class Patch:
    """Its images are in single precision and in multiples of `unit`, so that they hold a frame of any scale."""

    light: Floats
    """The pixels less `sky`. It is zero where a pixel is blank."""
    sky: Floats
    """The frame's own sky level, less `pedestal`."""
    variance: Floats
    """Of the sky alone. It is zero where a pixel is blank."""
    total_variance: Floats | None
    """Of the sky and the sources, where the file gives it."""
    per_light: float
    """The variance that a unit of light adds, or 0 if the gain is unknown."""
    count: float
    """The step between the pixels' values if they hold only a few counts, and otherwise 0."""
    saturated: Mask | None
    pedestal: float
    """In the pixels' own unit, as `unit` is."""
    unit: float

    @classmethod
    def of(cls, exposure: Exposure, part: tuple[slice, slice]) -> Self:
        """Cut a patch from an exposure."""
        pixels, snr, unit = exposure.pixels[part], exposure.snr_image[part], exposure.sky.unit or 1.0
        known = ~np.isnan(snr)
        noise = np.where(known, exposure.sky.scaled_noise(part), np.float32(0))
        light = np.where(known, snr * noise, np.float32(0))
        rows = slice(None, None, max(1, len(pixels) // _SAMPLE_ROWS))
        sample = np.where(known[rows], pixels[rows], np.nan).astype(float)
        pedestal = float(np.median(sample[known[rows]])) if known[rows].any() else 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            sky = ((pixels - pedestal) / unit).astype(np.float32, copy=False) - light
        # Far above the sky, rounding hides its level. Any value will do there, as the fit measures it again.
        sky[~(abs(snr) < 1e5)] = 0
        variance, total = noise**2, None
        count, sparse_variance = _few_counts(sample / unit, exposure.sky.typical_noise / unit)
        if count:
            variance = known * np.float32(sparse_variance)
        if (given := exposure.frame.variance) is not None and (variance > 0).any():
            values = np.where(known, given.values[part], 0)
            scale = np.median(variance[known] / values[known]) if given.relative else 1 / unit**2
            values = (values * scale).astype(np.float32)
            if given.relative or given.of_sky:
                variance = values
            else:
                # Weights from such a plane would follow the noise, and bias every flux low.
                noisy = (values > _DISTRUSTED * variance) & (snr < _FAINT_SNR)
                variance, total = np.where(noisy, values, variance), values
        per_light = 1 / (exposure.gain * unit) if exposure.gain else 0.0
        saturated = None if exposure.saturated is None else exposure.saturated[part]
        return cls(light, sky, variance, total, per_light, count, saturated, pedestal, unit)

    def noise_variance(self, model: Floats, sky_factors: Floats | np.float32) -> Floats:
        """Return each pixel's variance with the photon noise of a model, and with factors on the sky's variance."""
        photons = np.float32(self.per_light) * model.clip(0)
        variance = self.variance + photons if self.total_variance is None else self.total_variance
        return variance + (sky_factors - 1) * self.variance


def _few_counts(sample: Floats, noise: float) -> tuple[float, float]:
    """Return the step between the values and their variance if they are a few counts, and otherwise zeros.

    A clipped scatter, which suits every other frame, would leave out the counts themselves.
    """
    steps = abs(np.diff(sample, axis=1))
    known = ~np.isnan(steps)
    left, right, steps = sample[:, :-1][known], sample[:, 1:][known], steps[known]
    if not steps.any() or (steps == 0).mean() < _FEW_COUNTS:
        return 0.0, 0.0
    # After a flat field, two pixels of one count each differ a little, so steps are taken from the commonest value.
    values, repeats = np.unique(left, return_counts=True)
    commonest = values[repeats.argmax()]
    from_commonest = steps[(left == commonest) != (right == commonest)]
    if not from_commonest.size or repeats.max() < _FEW_COUNTS * left.size:
        return 0.0, 0.0
    if (count := float(np.quantile(from_commonest, 0.1))) < _SMALLEST_COUNT * noise:
        return 0.0, 0.0
    return count, float((steps[steps < 3 * count + 5 * np.median(steps) + count / 2] ** 2).mean() / 2)
