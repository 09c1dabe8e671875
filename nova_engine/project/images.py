"""The project's images. They stay where they are, and a checksum ties the labels to their pixels."""

import os
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import cast

from nova_engine.errors import NovaError
from nova_engine.imaging.fits import Frame, frame_name, read_frame
from nova_engine.project.database import Database

_COLUMNS = "id, name, path, relative_path, hdu, width, height, checksum"


@dataclass(frozen=True)
class ProjectImage:
    id: int
    name: str
    """Unique in the project. The image's catalogue is named after it."""
    places: tuple[Path, Path]
    """Where the file would be had it moved with the project, and where it was added from."""
    hdu: int
    shape: tuple[int, int]
    checksum: str

    @property
    def file_name(self) -> str:
        return self.places[0].name

    def read(self) -> Frame:
        present = [place for place in dict.fromkeys(self.places) if place.is_file()]
        if not present:
            raise NovaError(f"{self.places[1]} is missing. Add it from its new place, or remove it from the project.")
        for place in present:
            frame = read_frame(place, self.hdu)
            if frame.checksum == self.checksum:
                return frame
        raise NovaError(f"{present[0]} has changed since it was added. Restore it, or remove it from the project.")

    def check_position(self, x: float, y: float) -> None:
        height, width = self.shape
        if not (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5):
            raise NovaError(
                f"X_IMAGE {x + 1:g}, Y_IMAGE {y + 1:g} lies off {self.file_name}, which is {width} x {height}."
            )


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
        # Links are not followed: an image goes by the name that the user gave.
        read = [(Path(os.path.abspath(f.path)), f.hdu, f.pixels.shape, f.checksum) for f in frames]  # noqa: PTH100
        ids = []
        with self.database.transaction() as connection:
            for path, hdu, (height, width), checksum in read:
                ids.append(_earlier_entry(connection, path, hdu, checksum) or _new_entry(connection, path))
                connection.execute(
                    "UPDATE images SET (path, relative_path, hdu, width, height, checksum, removed)"
                    " = (?, ?, ?, ?, ?, ?, 0) WHERE id = ?",
                    (str(path), self._relative(path), hdu, width, height, checksum, ids[-1]),
                )
        return [self.get(image_id) for image_id in ids]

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
            ProjectImage(
                id_,
                Path(name).name,
                (Path(os.path.normpath(folder / relative)), Path(path)),
                hdu,
                (height, width),
                checksum,
            )
            for id_, name, path, relative, hdu, width, height, checksum in rows
        ]


def _earlier_entry(connection: sqlite3.Connection, path: Path, hdu: int, checksum: str) -> int | None:
    """The same pixels under the same file name; or else a file since rewritten, if it never had a label."""
    same_pixels = connection.execute("SELECT id, relative_path FROM images WHERE checksum = ?", [checksum])
    found = [image_id for image_id, relative in same_pixels if Path(relative).name == path.name]
    rewritten = "SELECT id FROM images WHERE path = ? AND hdu = ? AND id NOT IN (SELECT image FROM labels)"
    found = found or [image_id for (image_id,) in connection.execute(rewritten, (str(path), hdu))]
    return found[0] if found else None


def _new_entry(connection: sqlite3.Connection, path: Path) -> int:
    """An empty row under a name that is free, also on disks that ignore letter case."""
    for number in count(1):
        name = frame_name(path) + (f"-{number}" if number > 1 else "")
        cursor = connection.execute("INSERT OR IGNORE INTO images VALUES (NULL, ?, '', '', 0, 0, 0, '', 0)", [name])
        if cursor.rowcount:
            break
    return cast(int, cursor.lastrowid)
