"""Images with sparse labels, as the trainer takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers

REVIEWED, IGNORED = 1.0, -1.0


@dataclass(frozen=True)
class LabelledImage:
    """An S/N image with its labelled sources and rejections."""

    pixels: Floats
    sources: Ellipses
    rejections: Ellipses = field(default_factory=Ellipses.empty)
    coverage: Floats | None = None
    """`REVIEWED` where every source is labelled, `IGNORED` where nothing is to be taught, and 0 elsewhere."""


@dataclass(frozen=True)
class Examples:
    """Images, which may be read only when asked for, and how many labels of each kind each holds."""

    images: Sequence[LabelledImage]
    counts: Integers
    """Three rows, with a column for each image: its sources, its rejections, and 1 if it has a reviewed area."""

    @classmethod
    def of(cls, images: Sequence[LabelledImage]) -> Self:
        """Count the labels of images that are all in memory."""
        counts = [
            (len(image.sources), len(image.rejections), image.coverage is not None and (image.coverage > 0).any())
            for image in images
        ]
        return cls(images, np.array(counts, int).T)
