"""What has been worked out for an image, kept so that it is worked out once. Safe to delete."""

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


@dataclass(frozen=True)
class Result:
    """An HDF5 file that is named after all that it depends on, written once, and renamed into place."""

    path: Path

    def load(self) -> dict[str, NDArray[Any]] | None:
        try:
            with h5py.File(self.path, locking=False) as stored:
                return {name: values[()] for name, values in stored.items()}
        except OSError:  # Absent, or cut short by a copy: it is worked out again.
            return None

    def store(self, arrays: Mapping[str, ArrayLike]) -> None:
        # Built in memory, since HDF5 cannot close a file cleanly on a full disk.
        with h5py.File.in_memory() as stored:
            stored.update(arrays)
            stored.flush()
            content = stored.id.get_file_image()
        with replacing(self.path) as scratch:
            scratch.write_bytes(content)


@dataclass(frozen=True)
class ResultStore:
    folder: Path

    def of(self, image: ProjectImage, kind: str, *inputs: object) -> Result:
        return Result(self.folder / f"{kind}-{short_hash(_version(), image.checksum, image.shape, inputs)}.h5")


@cache
def _version() -> str:
    return version("napari-nova")
