"""The project's images. They stay where they are, and a checksum ties the labels to their pixels."""

import glob
import math
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path, PurePath
from typing import NamedTuple, cast

from nova_engine.display.quadrants import Quadrant
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.io.files import frame_name, read_frame
from nova_engine.io.frame import Frame
from nova_engine.project.database import Database

_COLUMNS = "id, name, path, relative_path, hdu, plane, height, width, checksum, done"


@dataclass(frozen=True)
class ProjectImage:
    project: Path
    id: int
    name: str
    """Unique in the project. The image's catalogue is named after it."""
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
        return self.relative_path.rpartition("/")[2]

    def is_done(self, quadrant: Quadrant) -> bool:
        return self.done & quadrant.bits == quadrant.bits

    def read(self) -> Frame:
        """From either place; or else a file of the same name and pixels near the project or the old place."""
        present = [place for place in dict.fromkeys(self.places) if place.is_file()]
        for place in chain(present, () if present else self._namesakes()):
            with suppress(*() if present else (NovaError,)):
                if (frame := read_frame(place, self.hdu, self.plane or None)).checksum == self.checksum:
                    return frame
        if present:
            raise NovaError(f"{present[0]} has changed since it was added. Restore it, or remove it from the project.")
        raise NovaError(f"{self.places[1]} is missing. Add it from its new place, or remove it from the project.")

    def _namesakes(self) -> Iterator[Path]:
        for top in dict.fromkeys([self.project.parent, self.places[1].parent]):
            # From the root or just under it, a search would take in the whole disk.
            for depth in range(3 if len(top.parts) > 2 else 1):
                yield from sorted(top.glob("*/" * depth + glob.escape(self.file_name)))

    def checked_shape(self, a: float, b: float, theta: float) -> tuple[float, float, float]:
        if not (0.2 <= a <= max(self.shape) and 0.2 <= b <= max(self.shape) and math.isfinite(theta)):
            raise NovaError(f"An ellipse's axes lie between 0.2 px and the image's size, and {a:g} and {b:g} do not.")
        a, b, theta = Ellipses.of(0, 0, a, b, theta).columns[2:5, 0].tolist()
        return a, b, theta

    def check_position(self, x: float, y: float) -> None:
        height, width = self.shape
        if not (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5):
            raise NovaError(
                f"X_IMAGE {x + 1:g}, Y_IMAGE {y + 1:g} lies off {self.file_name}, which is {width} x {height}."
            )


class _Entry(NamedTuple):
    path: Path
    hdu: int
    plane: int
    shape: tuple[int, ...]
    checksum: str
    chips: int


@dataclass(frozen=True)
class ImageStore:
    database: Database

    def all(self) -> list[ProjectImage]:
        return self._select("NOT removed")

    def get(self, image_id: int) -> ProjectImage:
        return self._select("id = ?", image_id)[0]

    def matching(self, frame: Frame) -> ProjectImage | None:
        """The image that has this frame's pixels and file name, wherever the file is now."""
        same = self._select("NOT removed AND checksum = ?", frame.checksum)
        return next((image for image in same if image.file_name == frame.path.name), None)

    def add(self, frames: Iterable[Frame]) -> list[ProjectImage]:
        """Add all the frames or none. One that has been here before keeps its labels, and its new place is noted."""
        read = [_Entry(_absolute(f.path), f.hdu, f.plane, f.pixels.shape, f.checksum, f.chips) for f in frames]
        ids = []
        with self.database.transaction() as connection:
            for entry in read:
                ids.append(self._earlier_entry(connection, entry) or _new_entry(connection, entry))
                connection.execute(
                    "UPDATE images SET (path, relative_path, hdu, plane, height, width, checksum, removed)"
                    " = (?, ?, ?, ?, ?, ?, ?, 0) WHERE id = ?",
                    (
                        str(entry.path),
                        self._relative(entry.path),
                        entry.hdu,
                        entry.plane,
                        *entry.shape,
                        entry.checksum,
                        ids[-1],
                    ),
                )
        return [self.get(image_id) for image_id in ids]

    def set_done(self, image: ProjectImage, quadrant: Quadrant, done: bool) -> None:
        with self.database.transaction() as connection:
            connection.execute(
                "UPDATE images SET done = done & ~?1 | ?1 * ?2 WHERE id = ?3", (quadrant.bits, done, image.id)
            )

    def remove(self, image: ProjectImage) -> None:
        """Take an image out of the project. Its labels come back if it is added again."""
        with self.database.transaction() as connection:
            connection.execute("UPDATE images SET removed = 1 WHERE id = ?", [image.id])

    def _relative(self, path: Path) -> str:
        folder = self.database.path.parent
        return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()

    def _select(self, condition: str, *values: object) -> list[ProjectImage]:
        rows = self.database.read(f"SELECT {_COLUMNS} FROM images WHERE {condition} ORDER BY id", *values)
        folder = self.database.path.parent
        return [
            # Only the last part of a stored name is used, so someone else's project cannot export outside its folder.
            ProjectImage(folder, id_, PurePath(name).name, path, relative, hdu, plane, (height, width), checksum, done)
            for id_, name, path, relative, hdu, plane, height, width, checksum, done in rows
        ]

    def _earlier_entry(self, connection: sqlite3.Connection, entry: _Entry) -> int | None:
        """The same pixels, under the same name or from a file that is gone; or a rewritten file that has no label."""
        query = "SELECT id, path, relative_path FROM images WHERE (checksum, hdu, plane) = (?, ?, ?)"
        same = connection.execute(query, (entry.checksum, entry.hdu, entry.plane)).fetchall()
        found = [id_ for id_, _, relative in same if Path(relative).name == entry.path.name]
        found += [
            id_ for id_, *places in same if not any((self.database.path.parent / place).exists() for place in places)
        ]
        rewritten = (
            "SELECT id FROM images WHERE (path, hdu, plane) = (?, ?, ?)"
            " AND id NOT IN (SELECT image FROM labels) AND id NOT IN (SELECT image FROM areas)"
        )
        found = found or [id_ for (id_,) in connection.execute(rewritten, (str(entry.path), entry.hdu, entry.plane))]
        return found[0] if found else None


def _new_entry(connection: sqlite3.Connection, entry: _Entry) -> int:
    """An empty row under a name that is free, also on disks that ignore letter case."""
    name = frame_name(entry.path)
    if (
        entry.chips > 1
        or connection.execute(
            "SELECT 1 FROM images WHERE path = ? AND hdu != ?", (str(entry.path), entry.hdu)
        ).fetchone()
    ):
        name += f"-hdu{entry.hdu}"
    name += f"-plane{entry.plane + 1}" * (entry.plane > 0)
    columns = "name, path, relative_path, hdu, width, height, checksum"
    for number in count(1):
        numbered = name + (f"-{number}" if number > 1 else "")
        cursor = connection.execute(
            f"INSERT OR IGNORE INTO images ({columns}) VALUES (?, '', '', 0, 0, 0, '')", [numbered]
        )
        if cursor.rowcount:
            break
    return cast(int, cursor.lastrowid)


def _absolute(path: Path) -> Path:
    """Links are not followed: an image goes by the name that the user gave."""
    return Path(os.path.normpath(path.absolute()))
