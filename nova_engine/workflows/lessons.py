"""A project's labels as the trainer's examples: patches round them, so that memory does not grow with the frames."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from skimage.draw import polygon

from nova_engine.detector.encoding import reach
from nova_engine.detector.giants import GIANT_SIGMA
from nova_engine.detector.search import WIDE_SEEING
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.footprints import covered
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.imaging.scales import BINNING, Pyramid
from nova_engine.progress import Progress
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import AreaKind, ImageLabels, Verdict
from nova_engine.project.project import Project
from nova_engine.training.examples import IGNORED, REVIEWED, LabelledImage
from nova_engine.training.targets import SOURCE_SNR
from nova_engine.training.template import Template
from nova_engine.workflows.detect import Detector
from nova_engine.workflows.shapes import fitted_parameters, label_ellipses

PATCH, MARGIN = 256, 64
MOST_PATCHES, UNLABELLED_PATCHES = 200, 8
"""A short run would see little of any more."""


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
        rows, columns = np.flatnonzero(self.is_source & np.isnan(self.clicks.a)), self.ellipses.columns
        fitted = template.fitted(self.pixels, self.clicks.centres[rows])
        columns[:-1, rows[fitted.score > SOURCE_SNR]] = fitted[fitted.score > SOURCE_SNR].columns[:-1]
        return replace(self, ellipses=Ellipses(*columns))

    def showing(self, rows: Mask) -> LabelledImage:
        """With only some of its labels. The others' places are left out, even of a reviewed area."""
        coverage = self.coverage
        if coverage is not None and not rows.all():
            coverage = np.where(covered(reach(self.ellipses[~rows]), coverage.shape), np.minimum(coverage, 0), coverage)
        sources, rejections = self.ellipses[rows & self.is_source], self.ellipses[rows & ~self.is_source]
        return LabelledImage(self.pixels, sources, rejections, coverage)


def gather_lessons(project: Project, detector: Detector, rng: Generator, progress: Progress) -> list[Lesson]:
    images, teaching = {image.id: image for image in project.images.all()}, project.labels.teaching_images()
    teaching = rng.permutation(teaching)[:MOST_PATCHES].tolist()
    labels = {image: project.labels.on(image) for image in teaching}
    wanted = [(image, tile) for image in teaching for tile in _tiles(images[image]) if _teaches(labels[image], tile)]
    wanted = [wanted[row] for row in rng.permutation(len(wanted))[:MOST_PATCHES]]
    # Unlabelled sky, from other images as far as there are any.
    others = [image for image in rng.permutation(list(images)).tolist() if image not in labels] + teaching
    spare = [(image, tile) for image in others[: UNLABELLED_PATCHES // 2] for tile in _tiles(images[image])]
    spare = [entry for entry in spare if entry not in wanted]
    wanted += [spare[row] for row in rng.permutation(len(spare))[:UNLABELLED_PATCHES]]

    lessons, parameters, needed = [], fitted_parameters(project, detector), sorted({image for image, _ in wanted})
    for done, image in enumerate(needed):
        progress(done / len(needed), "Turning clicks into ellipses")
        try:
            whole = Pyramid(images[image].read().good_pixels)
        except NovaError:
            if image in labels:
                raise
            continue  # No label is lost with an unlabelled image.
        own = labels.get(image) or project.labels.on(image)
        for tile in (tile for its_image, tile in wanted if its_image == image):
            patch, rows = Pyramid(tile.cut(whole.pixels)), _shown(own, tile)
            placed = own.ellipses[rows].shifted(-tile.corner[0], -tile.corner[1])
            ellipses = label_ellipses(detector, patch, placed, parameters)
            is_source = own.is_source[rows]
            # A rejection stays where it was put. Its ellipse only sets how wide an area is taught as empty.
            ellipses = replace(
                ellipses, x=np.where(is_source, ellipses.x, placed.x), y=np.where(is_source, ellipses.y, placed.y)
            )
            coverage = _coverage(own, tile, patch.pixels.shape)
            lesson = Lesson(
                patch.significance,
                ellipses,
                own.ids[rows],
                is_source,
                tile.holds(own.ellipses[rows]),
                placed,
                coverage,
            )
            lessons += [lesson, *_binned_lessons(lesson, patch)]
    return lessons


def _tiles(image: ProjectImage) -> list[Tile]:
    return tiles(image.shape, PATCH, MARGIN)


def _teaches(labels: ImageLabels, tile: Tile) -> bool:
    probes = np.stack(
        np.meshgrid(np.arange(0.0, tile.shape[1], 8) + tile.x, np.arange(0.0, tile.shape[0], 8) + tile.y), -1
    )
    decided = labels.ellipses[labels.verdicts != Verdict.UNSURE]
    return bool(tile.holds(decided, margin=0.01).any() or labels.within(AreaKind.REVIEWED, probes.reshape(-1, 2)).any())


def _shown(labels: ImageLabels, tile: Tile) -> Mask:
    return tile.holds(labels.ellipses, MARGIN) & (labels.verdicts != Verdict.UNSURE)


def _coverage(labels: ImageLabels, tile: Tile, shape: tuple[int, ...]) -> Floats | None:
    unsure = labels.points[labels.verdicts == Verdict.UNSURE] - tile.corner
    if not labels.areas and not len(unsure):
        return None
    coverage = np.zeros(shape, np.float32)
    for area in sorted(labels.areas, key=lambda area: area.kind is AreaKind.IGNORED):
        x, y = (area.outline - tile.corner).T
        coverage[polygon(y, x, shape)] = IGNORED if area.kind is AreaKind.IGNORED else REVIEWED
    coverage[covered(Ellipses.circles(unsure, 4), shape)] = IGNORED
    return coverage


def _binned_lessons(lesson: Lesson, patch: Pyramid) -> list[Lesson]:
    """Giants and wide stars are found on binned pixels, so a verdict on one is taught there too."""
    sizes, binned = lesson.ellipses.size, []
    is_wide = len(sizes) > 0 and np.median(sizes) > WIDE_SEEING[0] and min(patch.pixels.shape) > 8
    scales = [(2, np.full(len(sizes), is_wide))]
    scales += [(BINNING, sizes >= GIANT_SIGMA * BINNING)] * (BINNING in patch.binned)
    for factor, rows in scales:
        if rows.any():
            ellipses, pixels = (
                lesson.ellipses[rows].rescaled(1 / factor),
                patch.halved if factor == 2 else patch.binned[factor],
            )
            binned.append(
                Lesson(
                    pixels,
                    ellipses,
                    lesson.ids[rows],
                    lesson.is_source[rows],
                    np.zeros(rows.sum(), bool),
                    ellipses,
                    binned=True,
                )
            )
    return binned
