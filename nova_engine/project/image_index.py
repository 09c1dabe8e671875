"""Finding a project's images by what users call them: a path, a file name, a name with no suffix, or `#3`."""

import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

from nova_engine.errors import NovaError, printable
from nova_engine.io.companions import PACKED_SUFFIX
from nova_engine.io.files import frame_name
from nova_engine.project.images import ProjectImage

_COMPRESSION = re.compile(f"{PACKED_SUFFIX}$", re.IGNORECASE)
_CHOICES_SHOWN = 8


class ImageIndex:
    """Looks up many references to the same images quickly."""

    def __init__(self, images: list[ProjectImage]) -> None:
        self.images = images
        self.fitting = cache(self._fitting)
        """Returns the images that a reference could mean."""
        self._real_paths = cache(self._real_paths_of)
        self._by_name = defaultdict[str, list[ProjectImage]](list)
        self._by_uncompressed = defaultdict[str, list[ProjectImage]](list)
        for image in images:
            file = image.places[1]
            keys = {file.name, image.file_name, image.name, frame_name(file)}
            # macOS writes an accent in a file's name as a character of its own, and other systems do not.
            for key in keys | {normalize(form, key) for key in keys for form in ("NFC", "NFD")}:
                self._by_name[key].append(image)
            self._by_uncompressed[_COMPRESSION.sub("", file.name)].append(image)
        for image in images:
            self._by_name[f"#{image.id}"] = [image]
            if image.name != image.file_name and len({other.path for other in self._by_name[image.name]}) == 1:
                self._by_name[image.name] = [image]  # Among the planes of one file, a name is unique.

    def find(self, reference: str | Path, hdu: int | None = None) -> ProjectImage:
        """Return the one image that a reference means. `hdu` chooses among the chips of one file."""
        found = [image for image in self.fitting(str(reference)) if hdu in (None, image.hdu)]
        if not found:
            raise NovaError(f"The project has no image '{reference}'{'' if hdu is None else f' with HDU {hdu}'}.")
        if len(found) > 1:
            choices = (f"#{image.id} for {image.places[1]} HDU {image.hdu}" for image in found[:_CHOICES_SHOWN])
            raise NovaError(f"'{reference}' fits {len(found)} of the project's images. Write {', '.join(choices)}.")
        return found[0]

    def reference(self, image: ProjectImage) -> str:
        """Return the plainest text that `find` turns back into this image."""
        keys = image.file_name, printable(os.path.realpath(image.places[1])), f"#{image.id}"
        return next(key for key in keys if self.fitting(key) == [image])

    def _fitting(self, reference: str) -> list[ProjectImage]:
        if "\0" in reference:
            return []
        name, real = PureWindowsPath(reference).name, os.path.realpath(reference)
        is_file = os.path.isfile(reference)  # noqa: PTH113 - Path.is_file raises for a name that is too long.
        # Following every image's links is slow in a large project, so those of the same name go first.
        if same := self._real_paths(name).get(real) or (is_file and self._real_paths(None).get(real)):
            return same
        # A table that was written before the image was compressed, or unpacked, still names it.
        named = self._by_name.get(name) or self._by_uncompressed.get(_COMPRESSION.sub("", name), [])
        # A path from another machine is known by its last part. One that leads to some other file here is not.
        return self._by_name.get(reference) or (named if Path(reference).parent == Path() or not is_file else [])

    def _real_paths_of(self, name: str | None) -> dict[str, list[ProjectImage]]:
        """Sort the images of one name, or with None all the images, by the files that their places lead to."""
        by_path = defaultdict(list)
        for image in self.images if name is None else self._by_name.get(name, []):
            for path in set(map(os.path.realpath, image.places)):
                by_path[path].append(image)
        return by_path
