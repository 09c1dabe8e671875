"""The list of a project's images. An image that is added again, moved, renamed or compressed keeps its labels."""

import os
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self, cast

from nova_engine.display.quadrants import Quadrant
from nova_engine.errors import printable
from nova_engine.io.checksums import former_checksums
from nova_engine.io.files import frame_name
from nova_engine.io.frame import Frame
from nova_engine.project.database import Database
from nova_engine.project.images import ProjectImage

_SELECT = "SELECT id, name, path, relative_path, hdu, plane, height, width, checksum, done FROM images WHERE"
_LABELLED = "(EXISTS (SELECT 1 FROM labels WHERE image = images.id) OR id IN (SELECT image FROM areas))"


@dataclass(frozen=True)
class ImageEntry:
    """What a project records of a frame. It holds no pixels, so that any number can wait to be stored."""

    path: Path
    hdu: int
    plane: int
    shape: tuple[int, ...]
    checksums: list[str]
    """Today's checksum, and then any that an earlier Nova may have stored for the same pixels."""
    has_siblings: bool
    """Whether its file holds other sky images."""

    @classmethod
    def of(cls, frame: Frame, labelled: Iterable[ProjectImage] = ()) -> Self:
        """Describe a frame. Earlier checksums are computed only if it may be one of the `labelled` images."""
        path = Path(os.path.normpath(frame.path.absolute()))  # An image goes by the name of the user's link.
        alike = [image for image in labelled if image.shape == frame.pixels.shape]
        checksums = [frame.checksum]
        if all(image.checksum != frame.checksum for image in alike) and any(_may_be_at(image, path) for image in alike):
            checksums += former_checksums(frame)
        return cls(path, frame.hdu, frame.plane, frame.pixels.shape, checksums, frame.chips > 1)


@dataclass(frozen=True)
class ImageStore:
    """Adds, finds and removes the images of a project."""

    database: Database

    def all(self) -> list[ProjectImage]:
        """Return the project's images, in the order in which they were added."""
        return self._select("NOT removed")

    def get(self, image_id: int) -> ProjectImage:
        """Return the image with this id."""
        return self._select("id = ?", image_id)[0]

    def labelled(self) -> list[ProjectImage]:
        """Return the images that have ever had a label or an area, removed ones included."""
        return self._select(_LABELLED)

    def matching(self, frame: Frame) -> ProjectImage | None:
        """Return the image that has this frame's pixel values and name, wherever the file is now."""
        for checksum in ImageEntry.of(frame, self._labelled_like(frame, frame_name(frame.path))).checksums:
            for image in self._select("NOT removed AND checksum = ?", checksum):
                if frame_name(image.places[1]) == frame_name(frame.path):
                    return image
        return None

    def add(self, frames: Iterable[Frame]) -> list[ProjectImage]:
        """Add all the frames or none. One that has been here before keeps its labels, and its new place is noted."""
        return self.store([ImageEntry.of(frame, self._labelled_like(frame)) for frame in frames])

    def store(self, entries: list[ImageEntry]) -> list[ProjectImage]:
        """Record the images in one transaction, and return their records."""
        update = (
            "UPDATE images SET (path, relative_path, hdu, plane, height, width, checksum, removed)"
            " = (?, ?, ?, ?, ?, ?, ?, 0) WHERE id = ?"
        )
        ids = []
        with self.database.transaction() as connection:
            for entry in entries:
                ids.append(self._earlier_id(connection, entry) or _new_id(connection, entry))
                paths = _storable(str(entry.path)), _storable(self._relative(entry.path))
                connection.execute(update, (*paths, entry.hdu, entry.plane, *entry.shape, entry.checksums[0], ids[-1]))
            return [self._record(connection.execute(f"{_SELECT} id = ?", [id_]).fetchone()) for id_ in ids]

    def set_done(self, image: ProjectImage, quadrant: Quadrant, done: bool) -> None:
        """Mark a part of an image as finished, or as not finished."""
        with self.database.transaction() as connection:
            connection.execute(
                "UPDATE images SET done = done & ~?1 | ?1 * ?2 WHERE id = ?3", (quadrant.bits, done, image.id)
            )

    def remove(self, image: ProjectImage) -> None:
        """Take an image out of the project. Its labels come back if it is added again."""
        with self.database.transaction() as connection:
            connection.execute("UPDATE images SET removed = 1 WHERE id = ?", [image.id])

    @cached_property
    def _folder(self) -> Path:
        return self.database.path.parent

    def _labelled_like(self, frame: Frame, name: str = "") -> list[ProjectImage]:
        """Return the labelled images with this frame's checksum, or else with its size and `name` in their paths."""
        alike = f"(height, width) = (?, ?) AND instr(CAST(path AS BLOB), ?) AND {_LABELLED}"
        same = self._select(f"checksum = ? AND {_LABELLED}", frame.checksum)
        return same or self._select(alike, *frame.pixels.shape, os.fsencode(name))

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._folder) if path.drive == self._folder.drive else path).as_posix()

    def _select(self, condition: str, *values: object) -> list[ProjectImage]:
        return [self._record(row) for row in self.database.read(f"{_SELECT} {condition} ORDER BY id", *values)]

    def _record(self, row: tuple[int, str, str, str, int, int, int, int, str, int]) -> ProjectImage:
        id_, name, path, relative, hdu, plane, height, width, checksum, done = row
        # Only the last part of a stored name is used, so someone else's project cannot export outside its folder.
        name = os.path.basename(os.fsdecode(name))  # noqa: PTH119 - pathlib would double the time for a long list.
        texts = name, os.fsdecode(path), os.fsdecode(relative)
        return ProjectImage(self._folder, id_, *texts, hdu, plane, (height, width), checksum, done)

    def _earlier_id(self, connection: sqlite3.Connection, entry: ImageEntry) -> int | None:
        """Return the id of the same pixels in an earlier place, or of a rewritten file that has no label."""
        rows = (
            row
            for checksum in entry.checksums
            for row in connection.execute(f"{_SELECT} checksum = ? AND plane = ?", (checksum, entry.plane))
        )
        same = [
            image
            for image in map(self._record, rows)
            # Two chips of one mosaic are two images, even if they are equal.
            if _may_be_at(image, entry.path)
            and (image.hdu == entry.hdu or not entry.has_siblings or image.places[1] != entry.path)
        ]
        if same:
            name = frame_name(entry.path)
            return min(same, key=lambda image: (frame_name(image.places[1]) != name, image.hdu != entry.hdu)).id
        rewritten = f"SELECT id FROM images WHERE (path, hdu, plane) = (?, ?, ?) AND NOT {_LABELLED}"
        row = connection.execute(rewritten, (_storable(str(entry.path)), entry.hdu, entry.plane)).fetchone()
        return row[0] if row else None


def _may_be_at(image: ProjectImage, path: Path) -> bool:
    """Tell whether a file may be this image: it has its name, whatever the suffix, or the image's own file is gone."""
    return frame_name(image.places[1]) == frame_name(path) or not any(place.exists() for place in image.places)


def _new_id(connection: sqlite3.Connection, entry: ImageEntry) -> int:
    """Insert an empty row under a name that is free, also on disks that ignore letter case."""
    name = frame_name(entry.path)
    other_chips = "SELECT 1 FROM images WHERE path = ? AND hdu != ?"
    if entry.has_siblings or connection.execute(other_chips, (_storable(str(entry.path)), entry.hdu)).fetchone():
        name += f"-hdu{entry.hdu}"
    name += f"-plane{entry.plane + 1}" * (entry.plane > 0)
    # An archive may hold thousands of files of one name, so the search starts at the number of those.
    numbered = "SELECT count(*) FROM images WHERE name > ?1 || '-' AND name < ?1 || '-:'"
    taken = connection.execute(numbered, [printable(name)]).fetchone()[0]
    insert = (
        "INSERT OR IGNORE INTO images (name, path, relative_path, hdu, width, height, checksum)"
        " VALUES (?, '', '', 0, 0, 0, '')"
    )
    cursor, numbers = connection.execute(insert, [_storable(name)]), count(taken + 2)
    while not cursor.rowcount:
        cursor = connection.execute(insert, [_storable(f"{name}-{next(numbers)}")])
    return cast(int, cursor.lastrowid)


def _storable(name: str) -> str | bytes:
    """Return a file's name as SQLite can hold it, which is as bytes if it is not UTF-8."""
    return name if printable(name) == name else os.fsencode(name)
