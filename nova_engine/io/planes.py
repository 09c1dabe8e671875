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
from nova_engine.io.samples import COARSE_STEPS, find_peaks, level_and_noise, sample_step

NEARLY_ALL = 0.9
"""A mask that covers more than this share of the data marks the good pixels, or the sky."""
_MOST_SOURCES = 0.5
"""Faults do not lie on more than this share of the sources."""
_CHANCE = 1e-3
"""A mask covers the sources if one of its area would cover so many of them less often than this."""
_CHANCE_OF_ALL = 0.2
"""Less evidence is enough if no source would be left, as in a cutout of one galaxy."""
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
    def _cores(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows and columns of the 3 x 3 pixels at the centres of a sample of the sources, as (9, sources)."""
        noise, (height, width) = level_and_noise(self._pixels)[1], self._pixels.shape
        found = [(find_peaks(self._pixels[::step, ::step], noise), step) for step in COARSE_STEPS]
        peaks, step = max(found, key=lambda pair: len(pair[0]))
        down, across = np.indices((3, 3)).reshape(2, 9, 1) - 1
        return (step * peaks.rows + down).clip(0, height - 1), (step * peaks.columns + across).clip(0, width - 1)

    def screened(self, faults: Bits, saturated: Mask | None = None) -> tuple[Mask | None, str]:
        """Return the pixels to rule out, or None for none, and the reason if some or all of the flags are left out."""
        if not faults.any():
            return None, ""
        # A bad column through a star does not hide it, so a flag has to lie on the whole core.
        on_data, on_sources = faults[self._sample][self._has_data], np.bitwise_and.reduce(faults[self._cores])
        if saturated is not None:  # Saturated stars collect other flags too, and say nothing about the mask.
            on_sources = on_sources[~saturated[self._cores].any(0)]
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
    chance = _CHANCE_OF_ALL if covered == count else _CHANCE
    if covered > _MOST_SOURCES * count and bdtrc(covered - 1, count, area) < chance:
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
        variances = values.astype(float)  # The squares of fluxes in cgs units are too small for single precision.
        variances **= _VARIANCE_POWERS[role]
    variances[~(values > 0)] = np.nan
    return variances


def with_variance(frame: Frame, variances: Floats, role: Role, origin: str, check: MaskCheck) -> Frame:
    """Apply the variances from a plane of this role. A pixel that has none is ruled out."""
    bad, remark = check.screened((~np.isfinite(variances)).view(np.uint8), frame.saturated)
    if remark:
        return frame.with_notice(f"{origin} {remark}.")
    variance = Variance(variances, relative=role == Role.WEIGHT, of_sky=role in (Role.WEIGHT, Role.RMS))
    return replace(frame.with_flags(bad), variance=variance, companions=(*frame.companions, origin))
