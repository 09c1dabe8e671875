"""A project: the folder that holds what a user has taught Nova about a set of images."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nova_engine.catalog.table import short_hash
from nova_engine.errors import NovaError, counted, noting_failure
from nova_engine.io.files import Hdu, as_frames, image_files
from nova_engine.io.given_wcs import GivenWcs
from nova_engine.io.in_memory import InMemory, write_image
from nova_engine.progress import Notify, warn
from nova_engine.project.cache import ResultStore
from nova_engine.project.classes import ClassStore
from nova_engine.project.database import Database
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.image_store import ImageEntry, ImageStore
from nova_engine.project.images import ProjectImage
from nova_engine.project.label_store import LabelStore
from nova_engine.project.models import ModelStore
from nova_engine.project.settings import SettingsStore

DATABASE_NAME = "project.sqlite"
type Images = str | Path | InMemory | Iterable[str | Path | InMemory]
type ImageReference = str | Path | ProjectImage | InMemory
"""A path, a file name, a name or `#3`; a record of `Project.images`; or the array or CCDData that was added."""


@dataclass(frozen=True)
class Project:
    """A folder with the labels, models and settings of a set of images.

    Make one with `Project.create`, and open it later with `Project.open`. The object holds no state of its own, so it
    needs no closing, and several processes can use one folder at once.

    Attributes
    ----------
    folder : Path
        The project's folder.
    """

    folder: Path

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Open a project. One of an older format is upgraded, unless it is read-only.

        Parameters
        ----------
        folder : str or Path
            The project's folder.

        Returns
        -------
        Project
        """
        project = cls(Path(folder).resolve())
        project._database.open()
        return project

    @classmethod
    def create(
        cls,
        folder: str | Path,
        images: Images = (),
        hdu: Hdu = None,
        plane: int | None = None,
        wcs: GivenWcs | None = None,
        *,
        notify: Notify = warn,
    ) -> Self:
        """Make a project of some images.

        Parameters
        ----------
        folder : str or Path
            The folder to make. It may exist, but must not hold a project.
        images, hdu, plane, wcs, notify
            As for `add_images`.

        Returns
        -------
        Project

        Raises
        ------
        NovaError
            If a file is missing or none can be read, no project is made. If only some cannot be read, the project is
            made of the others, and the error names those that were left out.
        """
        project = cls._vacant(folder)
        made = [path for path in (project._own_images, project.folder) if not path.exists()]
        try:
            entries, problems = project._read(images, hdu, plane, wcs, notify, [])
            with project._database.creating() as database:
                ImageStore(database).store(entries)
        except BaseException:
            if project._own_images in made:
                shutil.rmtree(project._own_images, ignore_errors=True)
            with suppress(OSError):
                if project.folder in made:
                    project.folder.rmdir()
            raise
        _report(problems, f"Made {folder} of {counted(len(entries), 'image')}")
        return project

    def add_images(
        self,
        images: Images,
        hdu: Hdu = None,
        plane: int | None = None,
        wcs: GivenWcs | None = None,
        *,
        notify: Notify = warn,
    ) -> list[ProjectImage]:
        """Add images, or tell the project where they have moved. Each chip of a mosaic is an image of its own.

        Parameters
        ----------
        images : str, Path, array, CCDData, NDData, HDU, HDUList, or a list of them
            Files, or folders of them, stay where they are. An image in memory is written to the project's folder.
        hdu : int or str, optional
            The number or name of the one HDU to take. The default is every sky image.
        plane : int, optional
            The plane of a cube, from 1. The default is the first.
        wcs : astropy.wcs.WCS, optional
            The WCS of the images in memory, in place of their own.
        notify : callable, optional
            Is told what was chosen or left out in reading. The default issues a warning.

        Returns
        -------
        list of ProjectImage
            The images' records. An image that the project had before keeps its record and its labels.

        Raises
        ------
        NovaError
            If a file cannot be read. The others have been added, unless a file is missing altogether.
        """
        entries, problems = self._read(images, hdu, plane, wcs, notify, self.images.labelled())
        added = self.images.store(entries)
        _report(problems, f"Added {counted(len(added), 'image')}")
        return added

    def find_image(self, image: ImageReference) -> ProjectImage:
        """Look up one of the project's images.

        Parameters
        ----------
        image : str, Path, ProjectImage, array, CCDData, NDData, HDU or HDUList
            Its path, its file's name, its name in the project or ``"#3"``; or the object that was added.

        Returns
        -------
        ProjectImage
        """
        images = self.images.all()
        if isinstance(image, str | Path | ProjectImage):
            return ImageIndex(images).find(f"#{image.id}" if isinstance(image, ProjectImage) else image)
        checksums = {frame.checksum for frame in as_frames(image)}
        if len(same := [each for each in images if each.checksum in checksums]) != 1:
            raise NovaError(f"{len(same) or 'None'} of the project's images have these pixels. Give the image's name.")
        return same[0]

    def remove_image(self, image: ImageReference) -> None:
        """Take an image out of the project. Adding it again brings its labels back.

        Parameters
        ----------
        image
            As for `find_image`.
        """
        self.images.remove(self.find_image(image))

    def copy_to(self, folder: str | Path, *, with_files: bool = True) -> Self:
        """Copy the project, with its labels, undo history and models.

        Parameters
        ----------
        folder : str or Path
            The folder of the copy. It must not hold a project.
        with_files : bool, optional
            With False, only the database is copied, since `copy_files_to` has copied the rest.

        Returns
        -------
        Project
            The copy.
        """
        copy = self._vacant(folder)
        if with_files:
            self.copy_files_to(folder)
        self._database.copy_to(copy._database.path)
        return copy

    def copy_files_to(self, folder: str | Path) -> None:
        """Do the slow part of `copy_to`: copy the models, the stored results and the images that came from memory."""
        copy = self._vacant(folder)
        for source in (self.models.folder, self.results.folder, self._own_images):
            # File by file, since copytree would make the copy of a read-only project read-only too.
            for path in source.glob("[!.]*"):
                (copy.folder / source.name).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy.folder / source.name / path.name)

    @property
    def images(self) -> ImageStore:
        """The list of the project's images."""
        return ImageStore(self._database)

    @property
    def labels(self) -> LabelStore:
        """The labels and areas, with `undo` and `redo`."""
        return LabelStore(self._database)

    @property
    def classes(self) -> ClassStore:
        """The classes that a source can be given."""
        return ClassStore(self._database)

    @property
    def models(self) -> ModelStore:
        """The models that the project has trained or imported, and which of them is in use."""
        return ModelStore(self._database)

    @property
    def settings(self) -> SettingsStore:
        """The threshold and the photometry settings with which the project is exported."""
        return SettingsStore(self._database)

    @property
    def results(self) -> ResultStore:
        """The detections and other results that are kept, so that they are computed once."""
        return ResultStore(self.folder / "cache")

    @property
    def _database(self) -> Database:
        return Database(self.folder / DATABASE_NAME)

    @property
    def _own_images(self) -> Path:
        return self.folder / "images"

    def _read(
        self,
        images: Images,
        hdu: Hdu,
        plane: int | None,
        wcs: GivenWcs | None,
        notify: Notify,
        labelled: list[ProjectImage],
    ) -> tuple[list[ImageEntry], list[str]]:
        """Read each image once. Return what to record of those that can be read, and why the others cannot."""
        given = (
            [images]
            if isinstance(images, str | Path | InMemory.__value__) or not isinstance(images, Iterable)
            else images
        )
        paths = image_files(self._as_path(image, wcs) for image in given)
        entries, problems = list[ImageEntry](), list[str]()
        for path in paths:
            with noting_failure(problems, path):
                entries += [ImageEntry.of(frame.notify(notify), labelled) for frame in as_frames(path, hdu, plane)]
        if problems and not entries:
            raise NovaError(" ".join(problems))
        return entries, problems

    def _as_path(self, image: str | Path | InMemory, wcs: GivenWcs | None) -> Path:
        """Return the path of a file that exists. An image in memory is written under a name made of its checksum."""
        if not isinstance(image, str | Path):
            name = short_hash(*(frame.checksum for frame in as_frames(image)))[:8]
            write_image(image, path := self._own_images / f"image-{name}.fits", wcs)
            return path
        if wcs is not None:
            raise NovaError(f"{image}: a project reads a file's WCS from its header, or from a .head file beside it.")
        if not Path(image).exists():
            raise NovaError(f"{image}: there is no such file.")
        return Path(image)

    @classmethod
    def _vacant(cls, folder: str | Path) -> Self:
        project = cls(Path(folder).resolve())
        if project._database.path.exists():
            raise NovaError(f"{folder} is a Nova project already. Open it, or choose another folder.")
        if project.folder.is_file():
            raise NovaError(f"{folder} is a file. A project needs a folder.")
        return project


def _report(problems: list[str], done: str) -> None:
    if problems:
        raise NovaError(f"{done}, and left out {counted(len(problems), 'file')}. {' '.join(problems)}")
