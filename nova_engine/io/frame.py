"""One sky image in memory, with what its file says about it."""

import hashlib
from dataclasses import dataclass, field, replace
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
"""The most pixels that a frame may have."""
IN_MEMORY = Path()
"""The path of a frame that comes from no file."""
_ROWS_AT_ONCE = 64
"""A strip of this height stays in the processor's cache, and needs no copy of the whole frame."""


@dataclass(frozen=True, eq=False)
class Variance:
    """The variance of each pixel, from an error, RMS, variance or weight plane.

    Attributes
    ----------
    values
        The variances, in the square of the pixels' unit.
    relative
        Whether only the ratios between pixels are known, as from a weight map.
    of_sky
        Whether the sources' own photon noise is still to be added, as to a weight or RMS map.
    """

    values: Floats
    relative: bool
    of_sky: bool


@dataclass(frozen=True, eq=False)
class Frame:
    """One image of the sky.

    Attributes
    ----------
    path, hdu
        Where the image is stored. The path is `IN_MEMORY` for an image from no file.
    pixels
        The values, indexed [y, x], with the sources brighter than the sky and a Bayer mosaic levelled.
    wcs
        The celestial WCS, or None.
    notices
        What the user should know about the choices that were made in reading.
    plane, planes
        Which plane of a cube this is, counted from 0, and how many the cube has.
    header
        The image's cards, followed by those of the primary header.
    bad, saturated
        The pixels that hold no data, and those that are known to be saturated, or None for none.
    variance
        The variance that came with the image, or None.
    companions
        The names of the HDUs and files that `bad` and `variance` came from.
    hdus
        The number and name of each image in the file.
    chips
        How many sky images are being read from the file.
    averaged
        Whether the pixels are the mean of the colours of a cube or a picture.
    unconverted
        The file's own values, where `pixels` were converted from them.
    """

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
    hdus: tuple[tuple[int, str], ...] = ()
    chips: int = 1
    averaged: bool = False
    unconverted: Floats | None = None

    @property
    def title(self) -> str:
        """What a notice calls the frame: its file's name, and its HDU if it is one chip of several."""
        return name_of(self.path) + f": HDU {self.hdu}" * (self.chips > 1)

    @property
    def stored_pixels(self) -> Floats:
        """The values as the file holds them."""
        return self.pixels if self.unconverted is None else self.unconverted

    @cached_property
    def good_pixels(self) -> Floats:
        """The pixels, with NaN in place of those that hold no data."""
        return self.pixels if self.bad is None else np.where(self.bad, np.float32(np.nan), self.pixels)

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the stored values in single precision, whatever their type, compression and header."""
        digest, values = hashlib.sha256(), self.stored_pixels
        for first in range(0, len(values), _ROWS_AT_ONCE):
            with np.errstate(over="ignore", invalid="ignore"):
                strip = values[first : first + _ROWS_AT_ONCE].astype(np.float32, order="C")
                strip += 0  # This turns -0 into 0.
            strip[np.isnan(strip)] = np.nan  # NaN has many bit patterns.
            digest.update(strip.data)
        return digest.hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 of every array that a measurement depends on: the pixels, the masks and the variance."""
        variance = self.variance
        in_checksum = self.unconverted is None and self.pixels.dtype == np.float32
        arrays = [None if in_checksum else self.pixels, self.bad, self.saturated, variance.values if variance else None]
        kinds = (
            self.pixels.shape,
            [array is None for array in arrays],
            variance and (variance.relative, variance.of_sky),
        )
        digest = hashlib.sha256(repr((self.checksum, kinds)).encode())
        for array in arrays:
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def notify(self, notify: Notify) -> Self:
        """Pass each notice to `notify`, and return the frame."""
        for notice in self.notices:
            notify(notice)
        return self

    def with_notice(self, notice: str) -> Self:
        """Return the frame with one more notice, which is put after the image's name."""
        return replace(self, notices=(*self.notices, f"{self.title}: {notice}"))

    def with_flags(self, bad: Mask | None = None, saturated: Mask | None = None) -> Self:
        """Return the frame with more pixels marked as bad or as saturated."""
        flags = _union(self.bad, bad), _union(self.saturated, saturated)
        is_same = flags[0] is self.bad and flags[1] is self.saturated
        return self if is_same else replace(self, bad=flags[0], saturated=flags[1])

    def without(self, bad: Mask | None, reason: str) -> Self:
        """Return the frame with these pixels ruled out, and with a notice of "pixels that <reason>" if any are."""
        if bad is None or not (count := np.count_nonzero(bad)):
            return self
        return self.with_flags(bad).with_notice(f"Pixels that {reason} are left out ({count:,} in all).")

    def with_converted_pixels(self, pixels: Floats) -> Self:
        """Return the frame with other pixels, keeping the stored values for the checksum."""
        return replace(self, pixels=pixels, unconverted=self.stored_pixels)


def name_of(path: Path) -> str:
    """Return what a notice calls the image at this path."""
    return path.name or "The image"


def refusal(path: Path, cause: str) -> NovaError:
    """Make the error that names an image and the reason why it cannot be used."""
    return NovaError(f"{path if path.name else name_of(path)}: {cause}")


def as_floats(pixels: NDArray[Any]) -> Floats:
    """Return the values as native, contiguous floats, in single precision unless that would change one."""
    precision = np.result_type(pixels.dtype.newbyteorder("="), np.float32)
    values = np.asarray(np.ma.filled(pixels.astype(precision, order="C", copy=False), np.nan))
    if precision == np.float32:
        return values
    with np.errstate(over="ignore"):
        strips = (values[first : first + _ROWS_AT_ONCE] for first in range(0, len(values), _ROWS_AT_ONCE))
        exact = all(((strip.astype(np.float32) == strip) | np.isnan(strip)).all() for strip in strips)
    return values.astype(np.float32 if exact else np.float64, copy=False)


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse a frame that has more than `LARGEST_FRAME` pixels."""
    if height * width > LARGEST_FRAME:
        raise refusal(path, f"{width} x {height} is larger than the limit of {LARGEST_FRAME:,} pixels.")


def check_plane(path: Path, plane: int, planes: int) -> None:
    """Refuse a plane, counted from 0, that a cube does not have."""
    if not 0 <= plane < planes:
        raise refusal(path, f"there is no plane {plane + 1}, but only {planes}.")


def _union(known: Mask | None, more: Mask | None) -> Mask | None:
    if more is None or not more.any():
        return known
    return more if known is None else known | more
