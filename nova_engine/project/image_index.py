"""A project's images by what users call them: a path, a file name, or a name with no suffix."""

import os
from pathlib import Path, PureWindowsPath

from nova_engine.errors import NovaError
from nova_engine.imaging.fits import frame_name
from nova_engine.project.images import ProjectImage


class ImageIndex:
    def __init__(self, images: list[ProjectImage]) -> None:
        self._images: dict[str, list[ProjectImage]] = {}
        for image in images:
            for key in {*map(os.path.realpath, image.places), image.file_name, image.name, frame_name(image.places[0])}:
                self._images.setdefault(key, []).append(image)
            self._images[f"#{image.id}"] = [image]

    def find(self, reference: str | Path) -> ProjectImage:
        keys = [os.path.realpath(reference), str(reference)]
        # A path from another machine is known by its last part. One that leads to some other file here is not.
        if Path(reference).parent == Path() or not Path(reference).is_file():
            keys.append(PureWindowsPath(reference).name)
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
            key
            for key in (image.file_name, os.path.realpath(image.places[1]), f"#{image.id}")
            if len(self._images[key]) == 1
        )
