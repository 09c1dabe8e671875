"""One sky image in memory, with what its file says about it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.progress import Notify

LARGEST_FRAME = 20_000**2
"""In pixels."""


@dataclass(frozen=True, eq=False)
class Variance:
    values: Floats
    relative: bool
    """A weight map gives only the ratio between pixels."""
    of_sky: bool
    """Whether the sources' own photon noise is still to be added, as to a weight or RMS map."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Pixels indexed [y, x]. `notices` tell the user what was chosen or left out on the way."""

    path: Path
    hdu: int
    pixels: Floats
    wcs: WCS | None = None
    notices: tuple[str, ...] = ()
    plane: int = 0
    planes: int = 1
    header: fits.Header = field(default_factory=fits.Header)
    bad: Mask | None = None
    saturated: Mask | None = None
    variance: Variance | None = None
    companions: tuple[str, ...] = ()
    """Where `bad` and `variance` came from."""
    hdus: tuple[tuple[int, str], ...] = ()
    """The number and name of each image in its file."""
    chips: int = 1
    """How many sky images are being read from its file."""

    @cached_property
    def checksum(self) -> str:
        """SHA-256 of the pixel values, which an edit of the header leaves as it is."""
        return hashlib.sha256(self.pixels.data).hexdigest()

    @cached_property
    def good_pixels(self) -> Floats:
        """NaN where a mask or a weight rules a pixel out."""
        return self.pixels if self.bad is None else np.where(self.bad, np.float32(np.nan), self.pixels)

    def notify(self, notify: Notify) -> Self:
        """The frame, once its notices have been passed on."""
        for notice in self.notices:
            notify(notice)
        return self


def as_floats(pixels: NDArray[Any]) -> Floats:
    """Native and contiguous, in single precision unless that would lose digits."""
    precision = np.result_type(pixels.dtype.newbyteorder("="), np.float32)
    return np.asarray(np.ma.filled(pixels.astype(precision, order="C", copy=False), np.nan))


def check_size(path: Path, height: int, width: int) -> None:
    if height * width > LARGEST_FRAME:
        raise NovaError(f"{path}: {width} x {height} is larger than the limit of {LARGEST_FRAME:,} pixels.")
