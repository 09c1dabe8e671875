"""The project's images. They stay where they are, and a checksum ties the labels to their pixels."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PureWindowsPath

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
            raise NovaError(f"{self.places[1]} is missing. Put it back, or add it again from its new place.")
        for place in present:
            frame = read_frame(place, self.hdu)
            if _checksum(frame) == self.checksum:
                return frame
        raise NovaError(f"{present[0]} has changed since it was added, so its labels may not fit. Restore the file.")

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
        return self._select("1")

    def get(self, image_id: int) -> ProjectImage:
        return self._select("id = ?", image_id)[0]

    def matching(self, frame: Frame) -> ProjectImage | None:
        """The image that has this frame's pixels and file name, wherever the file is now."""
        return self._matching(frame.path, _checksum(frame))

    def add(self, frames: Iterable[Frame]) -> list[ProjectImage]:
        """Add all the frames or none. One that is here already keeps its labels, and its new place is noted."""
        read = [(frame.path.resolve(), frame.hdu, frame.pixels.shape, _checksum(frame)) for frame in frames]
        known = {
            (path, checksum): image.id for path, _, _, checksum in read if (image := self._matching(path, checksum))
        }
        with self.database.transaction() as connection:
            taken = {name.casefold() for (name,) in connection.execute("SELECT name FROM images")}
            for path, hdu, (height, width), checksum in read:
                place = (str(path), self._relative(path), hdu)
                if image_id := known.get((path, checksum)):
                    connection.execute(
                        "UPDATE images SET path = ?, relative_path = ?, hdu = ? WHERE id = ?", (*place, image_id)
                    )
                    continue
                names = (frame_name(path) + (f"-{number}" if number > 1 else "") for number in count(1))
                name = next(name for name in names if name.casefold() not in taken)
                taken.add(name.casefold())
                insert = f"INSERT INTO images ({_COLUMNS}) VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id"
                [(known[path, checksum],)] = connection.execute(
                    insert, (name, *place, width, height, checksum)
                ).fetchall()
        return [self.get(known[path, checksum]) for path, _, _, checksum in read]

    def _matching(self, path: Path, checksum: str) -> ProjectImage | None:
        same = (image for image in self._select("checksum = ?", checksum) if image.file_name == path.resolve().name)
        return next(same, None)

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


class ImageIndex:
    """Images by what users call them: a path, a file name, or a name with no suffix."""

    def __init__(self, images: list[ProjectImage]) -> None:
        self._images: dict[str, list[ProjectImage]] = {}
        for image in images:
            for key in {*map(str, image.places), image.file_name, image.name, frame_name(image.places[0])}:
                self._images.setdefault(key, []).append(image)
            self._images[f"#{image.id}"] = [image]

    def find(self, reference: str | Path) -> ProjectImage:
        # A Windows path takes either kind of slash.
        keys = (os.path.realpath(reference), str(reference), PureWindowsPath(reference).name)
        found = next((self._images[key] for key in keys if key in self._images), [])
        if not found:
            raise NovaError(f"The project has no image '{reference}'.")
        if len(found) > 1:
            choices = ", ".join(f"#{image.id} for {image.places[1]} HDU {image.hdu}" for image in found)
            raise NovaError(f"'{reference}' fits {len(found)} of the project's images. Write {choices}.")
        return found[0]

    def reference(self, image: ProjectImage) -> str:
        """The plainest text that `find` turns back into this image."""
        return next(
            key for key in (image.file_name, str(image.places[1]), f"#{image.id}") if len(self._images[key]) == 1
        )


def _checksum(frame: Frame) -> str:
    return hashlib.sha256(frame.pixels.data).hexdigest()
