"""A folder of images with a label file for each, and the paper's two ways to thin the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from nova_engine.background.sky import snr_image_of
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.io.files import frame_name, image_files, read_frame
from nova_engine.io.pictures import is_picture
from nova_engine.training.annotations import read_annotations
from nova_engine.training.examples import Examples, LabelledImage

_LABEL_FOLDERS = ("", "labels", "labelTxt", "annfiles", "annotations", "gt")
_IMAGES_IN_MEMORY = 512


@dataclass(frozen=True)
class Dataset:
    """Image files with their labels, in the coordinates of the label files."""

    files: list[Path]
    labels: list[Ellipses]

    @classmethod
    def open(cls, folder: Path, part: str | None = None) -> Self:
        """Read the labels of a folder, or of its subfolder `part` if it has one.

        The images lie in the folder or in its `images`. An image with no label file counts as unlabelled.
        """
        if part and (folder / part).is_dir():
            folder = folder / part
        if not folder.is_dir():
            raise NovaError(f"{folder}: there is no such folder.")
        files = image_files([folder / "images" if (folder / "images").is_dir() else folder])
        labels = []
        for file in files:
            places = (file.parent, *(folder / name for name in _LABEL_FOLDERS))
            found = [path for place in places if (path := place / f"{frame_name(file)}.txt").is_file()]
            labels.append(read_annotations(found[0]) if found else Ellipses.empty())
        if not any(labels):
            raise NovaError(f"{folder}: no image has labels. They belong in NAME.txt, beside it or in labels/.")
        return cls(files, labels)

    def read(self, row: int) -> tuple[Floats, Ellipses]:
        """Return one image's pixels, and its labels in the frame's coordinates."""
        pixels = read_frame(self.files[row]).good_pixels
        labels = self.labels[row]
        if is_picture(self.files[row]):
            labels = Ellipses.of(labels.x, len(pixels) - 1 - labels.y, labels.a, labels.b, -labels.theta)
        if not labels.on_frame(pixels.shape, labels.a).all():
            raise NovaError(f"{self.files[row]}: some of its labels lie off it.")
        return pixels, labels

    def thinned(self, split: int, removed: float, seed: int) -> Self:
        """Remove a percentage of the labels at random: of each image's in Split-1, or of all together in Split-2."""
        if split not in (1, 2) or not 0 <= removed < 100:
            raise NovaError("The split is 1 or 2, and the percentage removed is from 0 to under 100.")
        rng = np.random.default_rng(seed)
        counts = np.array([len(labels) for labels in self.labels])
        if split == 1:  # Rounded at random, so that the percentage holds where images have few labels.
            kept = np.floor(counts * (1 - removed / 100) + rng.random(len(counts))).astype(int)
        else:
            kept = rng.multivariate_hypergeometric(counts, round(counts.sum() * (1 - removed / 100)))
        if not kept.any():
            raise NovaError(f"Removing {removed:g}% leaves none of the {counts.sum()} labels.")
        chosen = (np.sort(rng.permutation(count)[:keep]) for count, keep in zip(counts, kept, strict=True))
        return replace(self, labels=[labels[rows] for labels, rows in zip(self.labels, chosen, strict=True)])

    def examples(self) -> Examples:
        """Return the images as the trainer takes them."""
        return Examples(_Prepared(self), np.outer([1, 0, 0], [len(labels) for labels in self.labels]))


class _Prepared(Sequence[LabelledImage]):
    """The S/N images of a data set. Each is read when it is drawn, since a whole set would not fit in memory."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._prepared = lru_cache(_IMAGES_IN_MEMORY)(self._prepare)

    def __len__(self) -> int:
        return len(self._dataset.files)

    def __getitem__(self, row: int) -> LabelledImage:  # type: ignore[override]
        return self._prepared(row)

    def _prepare(self, row: int) -> LabelledImage:
        pixels, labels = self._dataset.read(row)
        return LabelledImage(snr_image_of(pixels), labels)
