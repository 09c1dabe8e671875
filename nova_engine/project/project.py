"""A project: the folder that holds what a user has taught Nova about a set of images."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nova_engine.errors import NovaError
from nova_engine.io.files import Hdu, as_frames, image_files
from nova_engine.progress import Notify, silent
from nova_engine.project.cache import ResultStore
from nova_engine.project.classes import ClassStore
from nova_engine.project.database import Database
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.images import ImageStore, ProjectImage
from nova_engine.project.label_store import LabelStore
from nova_engine.project.models import ModelStore
from nova_engine.project.settings import SettingsStore

DATABASE_NAME = "project.sqlite"
Paths = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class Project:
    """A handle on the folder. It holds no state of its own, and needs no closing."""

    folder: Path

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        project = cls(Path(folder).resolve())
        project._database.open()
        return project

    @classmethod
    def create(
        cls, folder: str | Path, images: Paths = (), hdu: Hdu = None, notify: Notify = silent, plane: int | None = None
    ) -> Self:
        """Make a project of image files, or of folders of them. If one cannot be read, no project is made."""
        project = cls._vacant(folder)
        existed = project.folder.exists()
        project._database.create()
        try:
            project.add_images(images, hdu, notify, plane)
        except BaseException:
            project._database.path.unlink()
            if not existed:
                project.folder.rmdir()
            raise
        return project

    def add_images(
        self, images: Paths, hdu: Hdu = None, notify: Notify = silent, plane: int | None = None
    ) -> list[ProjectImage]:
        """Each chip of a mosaic is an image of its own. `plane` counts from 1."""
        paths = image_files([images] if isinstance(images, str | Path) else images)
        return self.images.add(frame.notify(notify) for path in paths for frame in as_frames(path, hdu, plane))

    def find_image(self, image: str | Path) -> ProjectImage:
        return ImageIndex(self.images.all()).find(image)

    def check_not_an_image(self, path: Path) -> None:
        """Before a file is written."""
        if path.exists() and any(
            place.exists() and path.samefile(place) for image in self.images.all() for place in image.places
        ):
            raise NovaError(f"{path} is one of the project's images. Choose another name.")

    def remove_image(self, image: str | Path) -> None:
        self.images.remove(self.find_image(image))

    def copy_to(self, folder: str | Path) -> Self:
        """A copy with the same labels, undo history and models."""
        copy = self._vacant(folder)
        for source, target in ((self.models.folder, copy.models.folder), (self.results.folder, copy.results.folder)):
            if source.exists():
                shutil.copytree(source, target, dirs_exist_ok=True)
        self._database.copy_to(copy._database.path)
        return copy

    @property
    def images(self) -> ImageStore:
        return ImageStore(self._database)

    @property
    def labels(self) -> LabelStore:
        return LabelStore(self._database)

    @property
    def classes(self) -> ClassStore:
        return ClassStore(self._database)

    @property
    def models(self) -> ModelStore:
        return ModelStore(self._database)

    @property
    def settings(self) -> SettingsStore:
        return SettingsStore(self._database)

    @property
    def results(self) -> ResultStore:
        return ResultStore(self.folder / "cache")

    @property
    def _database(self) -> Database:
        return Database(self.folder / DATABASE_NAME)

    @classmethod
    def _vacant(cls, folder: str | Path) -> Self:
        project = cls(Path(folder).resolve())
        if project._database.path.exists():
            raise NovaError(f"{folder} is a Nova project already. Open it, or choose another folder.")
        if project.folder.is_file():
            raise NovaError(f"{folder} is a file. A project needs a folder.")
        return project
