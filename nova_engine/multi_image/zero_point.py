"""A zero point, fitted to the magnitudes of a reference catalogue."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from astropy.stats import mad_std, sigma_clip

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats, Mask

CLEAR_SNR = 20.0
"""A zero point rests on sources above this S/N, or on the better half, since noise biases the faint ones."""
LEAST_CALIBRATORS = 3
"""A median needs three values to outvote a wrong one."""
_REAL_MAGNITUDES = (-30.0, 50.0)
"""Catalogues write values such as 99 and -9999 for a missing magnitude."""


@dataclass(frozen=True)
class ZeroPoint:
    """The magnitude of a flux of 1, with its standard error, the scatter of the stars about it, and their count."""

    value: float
    error: float
    scatter: float
    stars: int
    magnitudes: Floats
    """The reference's, for every match."""
    estimates: Floats
    """The zero point that each match gives alone."""
    used: Mask

    @classmethod
    def fit(cls, magnitudes: Floats, flux: Floats, error: Floats, clean: Mask, is_star: Mask) -> Self:
        """Take the clipped median over clean, bright stars. Galaxies serve only if there are too few stars."""
        real = (magnitudes > _REAL_MAGNITUDES[0]) & (magnitudes < _REAL_MAGNITUDES[1]) & (flux > 0)
        estimates = magnitudes + 2.5 * np.log10(np.where(real, flux, np.nan))
        used = real & clean
        if used.sum() < LEAST_CALIBRATORS:
            raise NovaError(f"A zero point needs {LEAST_CALIBRATORS} clean matches with a magnitude, not {used.sum()}.")
        snr = flux / error
        for better in (is_star, snr >= min(CLEAR_SNR, np.median(snr[used]))):
            used = used & better if (used & better).sum() >= LEAST_CALIBRATORS else used
        used[used] = ~sigma_clip(estimates[used], stdfunc="mad_std").mask
        scatter, stars = float(mad_std(estimates[used])), int(used.sum())
        error_of_median = float(scatter * np.sqrt(np.pi / 2 / stars))
        return cls(float(np.median(estimates[used])), error_of_median, scatter, stars, magnitudes, estimates, used)

    @property
    def plotted_range(self) -> tuple[float, float]:
        """The limits of a plot's axis, which a few wrong matches must not widen."""
        reach = max(0.5, 5 * self.scatter)
        return self.value - reach, self.value + reach

    def __str__(self) -> str:
        return (
            f"Zero point: {self.value:.3f} +- {self.error:.3f} mag ({self.stars} sources, scatter {self.scatter:.3f})."
        )
