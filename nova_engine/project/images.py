"""An image of a project. Its file stays where it is, and a checksum of the pixel values ties the labels to it."""

import glob
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nova_engine.display.quadrants import Quadrant
from nova_engine.errors import NovaError, printable
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.io.checksums import read_unchanged
from nova_engine.io.companions import files_beside
from nova_engine.io.files import frame_name
from nova_engine.io.frame import Frame

SMALLEST_AXIS = 0.2
"""In pixels. Even a source within one pixel has a larger 1-sigma ellipse."""
_SEARCH_DEPTH = 2
"""How many folders down a moved image is looked for. A deeper search would be slow on an archive's disk."""


def file_state(path: Path) -> tuple[int, int, int]:
    """Return a file's size and times. Its time of change moves even if a rename or `cp -p` keeps the other."""
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@dataclass(frozen=True)
class ProjectImage:
    """A project's record of one image.

    Attributes
    ----------
    id : int
        The number by which labels refer to the image. Users can write it as ``#3``.
    name : str
        It is unique in the project, and the image's catalogue is named after it.
    path, relative_path : str
        Where the file was added from, and the way there from the folder `project`.
    hdu, plane : int
        The image's place in its file. Both count from 0.
    shape : tuple of int
        The height and the width in pixels.
    checksum : str
        The SHA-256 of the pixel values.
    done : int
        A bit for each quadrant that the user has finished.
    """

    project: Path
    id: int
    name: str
    path: str
    relative_path: str
    hdu: int
    plane: int
    shape: tuple[int, int]
    checksum: str
    done: int = field(compare=False)

    @property
    def places(self) -> tuple[Path, Path]:
        """Where the file would be had it moved with the project, and where it was added from."""
        return Path(os.path.normpath(self.project / self.relative_path)), Path(self.path)

    @property
    def file_name(self) -> str:
        """The file's name, fit to show."""
        return printable(self.relative_path.rpartition("/")[2])

    def is_done(self, quadrant: Quadrant) -> bool:
        """Tell whether the user has marked this part of the image as finished."""
        return self.done & quadrant.bits == quadrant.bits

    def read(self) -> Frame:
        """Read the image from its place, or from a file nearby that has its name and its pixel values."""
        problem = None
        for path in self._files():
            # Tile compression moves the first image into an extension, and with it every later one.
            for hdu in (hdu for hdu in (self.hdu, self.hdu + 1, self.hdu - 1) if hdu >= 0):
                try:
                    if frame := read_unchanged(path, hdu, self.plane, self.checksum):
                        return frame
                except NovaError as error:
                    problem = problem or (error if hdu == self.hdu else None)
        if present := [place for place in self.places if place.is_file()]:
            advice = "Restore it, or remove it from the project."
            raise problem or NovaError(f"{present[0]} has changed since it was added. {advice}")
        raise NovaError(f"{self.places[1]} is missing. Add it from its new place, or remove it from the project.")

    def state(self) -> list[tuple[int, int, int]]:
        """Return the sizes and times of the image's files. They change with any mask or weight, in it or beside it."""
        paths = [each for path in self._files() for each in (path, *(beside for _, beside in files_beside(path)))]
        return list(map(file_state, paths))

    def checked_shape(self, a: float, b: float, theta: float) -> tuple[float, float, float]:
        """Return an ellipse's axes, longest first, and its angle in radians, or refuse one that cannot be right."""
        if not (
            SMALLEST_AXIS <= a <= max(self.shape) and SMALLEST_AXIS <= b <= max(self.shape) and math.isfinite(theta)
        ):
            raise NovaError(
                f"An ellipse's axes lie between {SMALLEST_AXIS} px and the image's size, and {a:g} and {b:g} do not."
            )
        a, b, theta = Ellipses.of(0, 0, a, b, theta).columns[2:5, 0].tolist()
        return a, b, theta

    def check_position(self, x: float, y: float) -> None:
        """Refuse a 0-based position that lies off the image."""
        height, width = self.shape
        if not (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5):
            raise NovaError(
                f"X_IMAGE {x + 1:g}, Y_IMAGE {y + 1:g} lies off {self.file_name}, which is {width} x {height}."
            )

    def _files(self) -> Iterator[Path]:
        """Yield the files that may hold the image: those at its places, or else those of its name nearby."""
        if present := [place for place in dict.fromkeys(self.places) if place.is_file()]:
            yield from present
            return
        name = frame_name(self.places[1])
        for top in dict.fromkeys([self.places[0].parent, self.project.parent, self.places[1].parent]):
            # From the root or just under it, a search would take in the whole disk.
            for depth in range(_SEARCH_DEPTH + 1 if len(top.parts) > 2 else 1):
                found = sorted(top.glob(f"{'*/' * depth}{glob.escape(name)}*"))
                yield from (path for path in found if frame_name(path) == name and path.is_file())
