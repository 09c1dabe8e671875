"""Results that have been computed for an image, kept so that each is computed once. They are safe to delete."""

import errno
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import ArrayLike, NDArray

from nova_engine.atomic import replacing
from nova_engine.catalog.table import short_hash
from nova_engine.project.images import ProjectImage

_DIGEST_BYTES = hashlib.sha256().digest_size
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


@dataclass(frozen=True)
class Result:
    """An HDF5 file that is named after all that it depends on, and that ends with the SHA-256 of its content."""

    path: Path

    def load(self) -> dict[str, NDArray[Any]] | None:
        """Return the stored arrays, or None if the file is absent or damaged."""
        try:
            content = self.path.read_bytes()
        except OSError:
            return None
        # HDF5 reads damaged numbers without complaint, and can crash on a damaged index.
        content, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
        if self._digest(content) != digest:
            return None
        with h5py.File.in_memory(content) as stored:
            return {name: values[()] for name, values in stored.items()}

    def store(self, arrays: Mapping[str, ArrayLike]) -> None:
        """Write the arrays. In a read-only project nothing is kept, and the result is computed again when needed."""
        # Built in memory, since HDF5 cannot close a file cleanly on a full disk.
        with h5py.File.in_memory() as stored:
            stored.update(arrays)
            stored.flush()
            content = stored.id.get_file_image()
        try:
            with replacing(self.path) as scratch:
                scratch.write_bytes(content + self._digest(content))
        except OSError as error:
            if error.errno not in _READ_ONLY:
                raise

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(self.path.name.encode() + content).digest()


@dataclass(frozen=True)
class ResultStore:
    """The folder of a project's stored results."""

    folder: Path

    def of(self, image: ProjectImage, kind: str, *inputs: object) -> Result:
        """Return the result of this kind for the image's files as they are now, masks and weights included."""
        key = short_hash(_version(), image.checksum, image.hdu, image.plane, image.state(), inputs)
        return Result(self.folder / f"{kind}-{key}.h5")


@cache
def _version() -> str:
    return version("napari-nova")
