"""Images with sparse labels, as the trainer takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers

REVIEWED, IGNORED = 1.0, -1.0


class Target(IntEnum):
    """What a training crop can be placed on."""

    SOURCE = 0
    REJECTION = 1
    REVIEWED_AREA = 2
    INJECTED_STAR = 3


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
    """A row for each `Target`, and a column for each image. An area counts as one."""

    @classmethod
    def of(cls, images: Sequence[LabelledImage]) -> Self:
        """Count the labels of images that are all in memory."""
        counts = [
            (len(image.sources), len(image.rejections), image.coverage is not None and (image.coverage > 0).any())
            for image in images
        ]
        return cls(images, np.array(counts, int).T)

    def with_injected(self, images: Sequence[LabelledImage]) -> Self:
        """Add images of injected stars. They are counted apart, so that they cannot crowd out the user's few labels."""
        counts = np.zeros((len(Target), len(self.images) + len(images)), int)
        counts[: len(self.counts), : len(self.images)] = self.counts
        counts[Target.INJECTED_STAR, len(self.images) :] = [len(image.sources) for image in images]
        return type(self)([*self.images, *images], counts)
