"""The images of a run. Each is read only when its turn comes, so that memory does not grow with their number."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.nddata import NDData
from astropy.table import Table

from nova_engine.io.files import Hdu, ImageSource, as_frames, frame_name, image_files
from nova_engine.io.frame import Frame
from nova_engine.label_files.tables import is_table
from nova_engine.photometry.settings import Photometry
from nova_engine.project.images import ProjectImage

_ONE_IMAGE = (str, np.ndarray, fits.HDUList, NDData)
"""These can be iterated over, and yet are no list of images."""


@dataclass(frozen=True, eq=False)
class ImageInput:
    """A file, an array or a project's image, with its name in the table and the settings that it is measured with."""

    name: str
    source: ImageSource | ProjectImage
    photometry: Photometry
    hdu: Hdu = None
    plane: int | None = None

    def frames(self) -> Iterator[tuple[str, Frame]]:
        """Yield each chip with its name."""
        if isinstance(self.source, ProjectImage):
            yield self.name, self.source.read()
            return
        for frame in as_frames(self.source, self.hdu, self.plane):
            yield self.name + f"-hdu{frame.hdu}" * (frame.chips > 1), frame


def image_inputs(
    images: ImageSource | Iterable[ImageSource], photometry: Photometry, hdu: Hdu = None, plane: int | None = None
) -> list[ImageInput]:
    """Name the images. A folder stands for the images in it, and a file that is given twice counts once."""
    given: dict[object, ImageSource] = {}
    for image in [images] if isinstance(images, _ONE_IMAGE) or not isinstance(images, Iterable) else images:
        if isinstance(image, str | Path):
            given |= {file.resolve(): file.absolute() for file in image_files([image])}
        else:
            given[len(given)] = image
    names = [frame_name(each) if isinstance(each, Path) else f"image{n}" for n, each in enumerate(given.values(), 1)]
    counts = Counter(names)
    namesakes = [each for each, name in zip(given.values(), names, strict=True) if counts[name] > 1]
    top = os.path.commonpath([each.parent for each in namesakes if isinstance(each, Path)] or [Path()])
    return [
        ImageInput(
            each.relative_to(top).as_posix() if counts[name] > 1 and isinstance(each, Path) else name,
            each,
            photometry,
            hdu,
            plane,
        )
        for each, name in zip(given.values(), names, strict=True)
    ]


def is_list_of_positions(given: object) -> bool:
    """Tell a table, or a file that holds one, from an image."""
    return isinstance(given, Table) or (isinstance(given, str | Path) and is_table(Path(given)))
