"""A project's images by what users call them: a path, a file name, or a name with no suffix."""

import os
from functools import cache
from pathlib import Path, PureWindowsPath

from nova_engine.errors import NovaError
from nova_engine.io.files import frame_name
from nova_engine.project.images import ProjectImage


class ImageIndex:
    def __init__(self, images: list[ProjectImage]) -> None:
        self.images = images
        self._by_name: dict[str, list[ProjectImage]] = {}
        self.fitting = cache(self._fitting)
        """The images that a reference could mean."""
        for image in images:
            for key in {image.file_name, image.name, frame_name(Path(image.file_name))}:
                self._by_name.setdefault(key, []).append(image)
        for image in images:
            self._by_name[f"#{image.id}"] = [image]
            if image.name != image.file_name and len({other.path for other in self._by_name[image.name]}) == 1:
                self._by_name[image.name] = [image]  # Among the planes of one file, a name is unique.

    def find(self, reference: str | Path, hdu: int | None = None) -> ProjectImage:
        """`hdu` chooses among the chips of one file."""
        found = [image for image in self.fitting(str(reference)) if hdu in (None, image.hdu)]
        if not found:
            raise NovaError(f"The project has no image '{reference}'{'' if hdu is None else f' with HDU {hdu}'}.")
        if len(found) > 1:
            choices = ", ".join(f"#{image.id} for {image.places[1]} HDU {image.hdu}" for image in found[:8])
            raise NovaError(f"'{reference}' fits {len(found)} of the project's images. Write {choices}.")
        return found[0]

    def reference(self, image: ProjectImage) -> str:
        """The plainest text that `find` turns back into this image."""
        keys = image.file_name, os.path.realpath(image.places[1]), f"#{image.id}"
        return next(key for key in keys if self.fitting(key) == [image])

    def _fitting(self, reference: str) -> list[ProjectImage]:
        path, real = Path(reference), os.path.realpath(reference)
        named = self._by_name.get(PureWindowsPath(reference).name, [])
        # Following every image's links is slow in a large project, so those of the same name go first.
        for among in (named, self.images if path.is_file() else []):
            if same := [image for image in among if real in map(os.path.realpath, image.places)]:
                return same
        # A path from another machine is known by its last part. One that leads to some other file here is not.
        return self._by_name.get(reference) or (named if path.parent == Path() or not path.is_file() else [])
