"""Applying an image's error, weight and mask planes to its frame."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray
from scipy.special import bdtrc

from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.io.flags import Bits, flagged_pixels
from nova_engine.io.frame import Frame, Variance
from nova_engine.io.roles import Role
from nova_engine.io.samples import Peaks, find_peaks, level_and_noise, sample_step

NEARLY_ALL = 0.9
"""A mask that covers more than this share of the data marks the good pixels, or the sky."""
_MOST_SOURCES = 0.5
"""Faults do not lie on more than this share of the sources."""
_CHANCE = 1e-3
"""A mask covers the sources if one of its area would cover so many of them less often than this."""
_COVERS_SOURCES = "covers the sources"
_VARIANCE_POWERS = {Role.ERROR: 2, Role.RMS: 2, Role.VARIANCE: 1, Role.WEIGHT: -1}


class MaskCheck:
    """Compares masks with a frame's pixels, to catch those that would hide what Nova is looking for.

    Parameters
    ----------
    frame
        The frame before any plane is applied.
    """

    def __init__(self, frame: Frame) -> None:
        self._pixels = frame.good_pixels
        step = sample_step(self._pixels.shape)
        self._sample = slice(None, None, step), slice(None, None, step)
        self._has_data = np.isfinite(sample := self._pixels[self._sample]) & (sample != 0)

    @cached_property
    def _peaks(self) -> Peaks:
        return find_peaks(self._pixels, level_and_noise(self._pixels)[1])

    def screened(self, faults: Bits, saturated: Mask | None = None) -> tuple[Mask | None, str]:
        """Return the pixels to rule out, or None for none, and the reason if some or all of the flags are left out."""
        if not faults.any():
            return None, ""
        on_data, on_sources = faults[self._sample][self._has_data], faults[self._peaks.rows, self._peaks.columns]
        if saturated is not None:  # Saturated stars collect other flags too, and say nothing about the mask.
            on_sources = on_sources[~saturated[self._peaks.rows, self._peaks.columns]]
        if not (objection := _objection(on_data, on_sources)):
            return faults != 0, ""
        # Often one bit marks the sources, and the others are true faults.
        accused = on_sources if objection == _COVERS_SOURCES else on_data
        bits = [1 << bit for bit in range(8 * faults.itemsize)]
        common = sum(bit for bit in bits if np.count_nonzero(accused & bit) > NEARLY_ALL * np.count_nonzero(accused))
        rest = int(np.iinfo(faults.dtype).max) & ~common
        if common and not _objection(on_data & rest, on_sources & rest) and (bad := faults & rest != 0).any():
            return bad, f"is used without its flag {common}, which {objection}"
        return None, f"is left out, since it {objection}"


def _objection(on_data: Bits, on_sources: Bits) -> str:
    """Say what is wrong with flags, given their values on a sample of the pixels and at the sources."""
    area = np.count_nonzero(on_data) / max(on_data.size, 1)
    if area > NEARLY_ALL:
        return "rules out nearly every pixel"
    covered, count = np.count_nonzero(on_sources), on_sources.size
    if covered > max(1, _MOST_SOURCES * count) and bdtrc(covered - 1, count, area) < _CHANCE:
        return _COVERS_SOURCES
    return ""


def with_mask(frame: Frame, values: NDArray[Any], header: fits.Header, origin: str, check: MaskCheck) -> Frame:
    """Apply a mask plane, unless it covers the sources or nearly everything.

    Parameters
    ----------
    frame
        The frame that the mask belongs to.
    values, header
        The mask's pixels and cards.
    origin
        The name of the mask's HDU or file.
    check
        The check that was made for this frame.
    """
    faults, saturated = flagged_pixels(values, header, frame.header, origin)
    bad, remark = check.screened(faults, saturated)
    if remark:
        frame = frame.with_notice(f"{origin} {remark}.")
        if bad is None:
            return frame.with_flags(saturated=saturated)
    return replace(frame.with_flags(bad, saturated), companions=(*frame.companions, origin))


def as_variance(values: Floats, role: Role) -> Floats:
    """Convert the pixels of an error, RMS, variance or weight plane to variances, with NaN where there is none."""
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        variances = values.astype(float) ** _VARIANCE_POWERS[role]
    variances[~(values > 0)] = np.nan
    return variances


def with_variance(frame: Frame, variances: Floats, role: Role, origin: str, check: MaskCheck) -> Frame:
    """Apply the variances from a plane of this role. A pixel that has none is ruled out."""
    bad, remark = check.screened((~np.isfinite(variances)).view(np.uint8), frame.saturated)
    if remark:
        return frame.with_notice(f"{origin} {remark}.")
    variance = Variance(variances, relative=role == Role.WEIGHT, of_sky=role in (Role.WEIGHT, Role.RMS))
    return replace(frame.with_flags(bad), variance=variance, companions=(*frame.companions, origin))
