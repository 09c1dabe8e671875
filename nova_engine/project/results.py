"""Detections, heatmaps and candidates, kept so that an image is worked through once. Safe to delete."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import h5py

from nova_engine.atomic import replacing
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.project.images import ProjectImage
from nova_engine.project.models import model_checksum


@dataclass(frozen=True)
class Detections:
    """A model's view of an image: everything that it scored, and the cut that makes a detection of it."""

    scored: Ellipses
    threshold: float

    @property
    def accepted(self) -> Ellipses:
        return self.scored[self.scored.score >= self.threshold]


@dataclass(frozen=True)
class ResultStore:
    """Each HDF5 file is named after all that it depends on, written once, and renamed into place."""

    folder: Path

    def candidates(self, image: ProjectImage) -> Ellipses | None:
        if not (path := self._path(image, None)).exists():
            return None
        with h5py.File(path, locking=False) as stored:
            return Ellipses(*stored["ellipses"][()])

    def detections(self, image: ProjectImage, model: Path) -> Detections | None:
        if not (path := self._path(image, model)).exists():
            return None
        with h5py.File(path, locking=False) as stored:
            return Detections(Ellipses(*stored["ellipses"][()]), float(stored.attrs["threshold"]))

    def heatmap(self, image: ProjectImage, model: Path) -> Floats:
        """The CGPS heatmap that was stored with the detections."""
        with h5py.File(self._path(image, model), locking=False) as stored:
            return stored["heatmap"][()]

    def store_candidates(self, image: ProjectImage, candidates: Ellipses) -> None:
        with self._new_file(image, None) as stored:
            stored["ellipses"] = candidates.columns

    def store_detections(self, image: ProjectImage, model: Path, detections: Detections, heatmap: Floats) -> None:
        with self._new_file(image, model) as stored:
            stored["ellipses"] = detections.scored.columns
            stored.attrs["threshold"] = detections.threshold
            stored.create_dataset("heatmap", data=heatmap, compression="lzf")

    @contextmanager
    def _new_file(self, image: ProjectImage, model: Path | None) -> Iterator[h5py.File]:
        with replacing(self._path(image, model)) as scratch, h5py.File(scratch, "w", locking=False) as stored:
            yield stored

    def _path(self, image: ProjectImage, model: Path | None) -> Path:
        inputs = (version("napari-nova"), image.checksum, image.shape, model_checksum(model) if model else "sep")
        return self.folder / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]}.h5"
