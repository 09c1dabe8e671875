"""A patch of a frame with the user's labels, some of which can be held out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nova_engine.detector.encoding import reach
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.footprints import covered
from nova_engine.training.examples import LabelledImage
from nova_engine.training.targets import SOURCE_SNR
from nova_engine.training.template import Template


@dataclass(frozen=True)
class Lesson:
    """A patch with the ellipses of all the labels that it shows."""

    pixels: Floats
    ellipses: Ellipses
    ids: Integers
    is_source: Mask
    is_own: Mask
    """False in the margin, where a label belongs to the next patch."""
    clicks: Ellipses
    """The labels as they were given, with axes of NaN where the user has set none."""
    coverage: Floats | None = None
    binned: bool = False

    def shaped_like(self, template: Template) -> Self:
        """With the template's ellipse for each clear source. An unfamiliar model's proposals are of its pieces."""
        rows = np.flatnonzero(self.is_source & np.isnan(self.clicks.a))
        columns = self.ellipses.columns
        fitted = template.fitted(self.pixels, self.clicks.centres[rows])
        columns[:-1, rows[fitted.score > SOURCE_SNR]] = fitted[fitted.score > SOURCE_SNR].columns[:-1]
        return replace(self, ellipses=Ellipses(*columns))

    def on_binned(self, pixels: Floats, factor: int, rows: Mask) -> Self:
        """Some of its labels on a binned copy, where none counts as its own."""
        ellipses = self.ellipses[rows].rescaled(1 / factor)
        is_own = np.zeros(rows.sum(), bool)
        return type(self)(pixels, ellipses, self.ids[rows], self.is_source[rows], is_own, ellipses, binned=True)

    def showing(self, rows: Mask) -> LabelledImage:
        """With only some of its labels. The others' places are left out, even of a reviewed area."""
        coverage = self.coverage
        if coverage is not None and not rows.all():
            coverage = np.where(covered(reach(self.ellipses[~rows]), coverage.shape), np.minimum(coverage, 0), coverage)
        sources = self.ellipses[rows & self.is_source]
        rejections = self.ellipses[rows & ~self.is_source]
        return LabelledImage(self.pixels, sources, rejections, coverage)
