"""An open FITS file whose HDUs have been told apart."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from nova_engine.io.frame import as_floats
from nova_engine.io.hdus import number_card, open_hdus, read_plane, reading, unpacked
from nova_engine.io.roles import Plane, Role, partners, planes_of, sky_planes

# A project opens a file once for each chip. With many small chips, parsing all the headers each time would take far
# longer than the work on the pixels, so the last few such files are kept in memory.
_MANY_HDUS = 24
_LARGEST_KEPT_BYTES = 2**27
_MOST_KEPT_FILES = 3
"""An image, its weights and its mask."""


@dataclass(frozen=True, eq=False)
class FitsFile:
    """The HDUs of a file, or of an image in memory.

    Attributes
    ----------
    path
        The file, or `IN_MEMORY`.
    hdus
        All its HDUs.
    """

    path: Path
    hdus: fits.HDUList
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _partners: dict[object, dict[int, list[Plane]]] = field(default_factory=dict)

    @cached_property
    def images(self) -> dict[int, Plane]:
        """Every image HDU, by its number."""
        with reading(self.path):
            return {plane.index: plane for plane in planes_of(self.hdus)}

    @cached_property
    def skies(self) -> list[Plane]:
        """The images that show the sky."""
        return sky_planes(list(self.images.values()))

    @cached_property
    def listing(self) -> tuple[tuple[int, str], ...]:
        """The number and name of every image HDU."""
        with reading(self.path):
            return tuple((index, self.hdus[index].name) for index in self.images)

    @cached_property
    def own_planes(self) -> dict[int, list[Plane]]:
        """The error, weight and mask planes inside the file, in its order, by the number of their sky image's HDU."""
        found: dict[int, list[Plane]] = {sky.index: [] for sky in self.skies}
        for role in set(Role) - {Role.OTHER}:
            of_role = [plane for plane in self.images.values() if plane.role == role]
            for index, planes in partners(self.skies, of_role, same_file=True).items():
                found[index] = sorted(found[index] + planes, key=lambda plane: plane.index)
        return found

    def planes_in(self, other: FitsFile, index: int) -> list[Plane]:
        """Find the planes of a companion file that belong to the sky image with this number."""
        if (key := other.identity) not in self._partners:
            self._partners[key] = partners(self.skies, list(other.images.values()), same_file=False)
        return self._partners[key].get(index, [])

    @cached_property
    def identity(self) -> object:
        """A key that is unique to this reading of the file, and does not keep it in memory."""
        return object()

    def values(self, index: int, plane: int) -> NDArray[Any]:
        """Read one plane of an HDU, counted from 0, in the type that it is stored in."""
        with self._lock:
            return read_plane(self.path, self.hdus[index], plane)

    def pixels(self, index: int, plane: int) -> NDArray[Any]:
        """Read one plane of an HDU as floats, with NaN for those that have the value of the BLANK card."""
        values, header = self.values(index, plane), self.hdus[index].header
        blank = number_card(header, "BLANK")
        if blank is None or values.dtype.kind == "f":
            return as_floats(values)
        # astropy leaves such pixels as they are in an HDU that was made in memory.
        return as_floats(np.ma.masked_equal(values, blank + (number_card(header, "BZERO") or 0)))


_kept: dict[object, FitsFile] = {}


@contextmanager
def open_fits(path: Path) -> Iterator[FitsFile]:
    """Open a FITS file, which may be compressed, and read all its headers."""
    with reading(path):
        status = path.stat()
    key = path, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if known := _kept.get(key):
        yield known
        return
    with unpacked(path) as file:
        hdus = open_hdus(path, file)
        if len(hdus) < _MANY_HDUS or file.seek(0, io.SEEK_END) > _LARGEST_KEPT_BYTES:
            yield FitsFile(path, hdus)
            return
        file.seek(0)
        kept = FitsFile(path, open_hdus(path, io.BytesIO(file.read())))
    _kept[key] = kept
    for oldest in list(_kept)[:-_MOST_KEPT_FILES]:
        _kept.pop(oldest, None)
    yield kept
