"""A project's labels as the trainer's examples: patches round them, so that memory does not grow with the frames."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from skimage.draw import polygon

from nova_engine.background.scales import BINNING
from nova_engine.detection.detector import Detector
from nova_engine.detection.extended import GIANT_SIGMA
from nova_engine.detection.search import WIDE_SEEING
from nova_engine.errors import NovaError
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.footprints import covered
from nova_engine.geometry.matching import inside_any
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.network.encoding import claim, reach
from nova_engine.progress import Progress
from nova_engine.project.images import ProjectImage
from nova_engine.project.label_ellipses import fitted_parameters, label_ellipses
from nova_engine.project.labels import AreaKind, ImageLabels, Verdict
from nova_engine.project.project import Project
from nova_engine.retraining.template import Template
from nova_engine.sparse_generation.staircase import Parameters
from nova_engine.training.examples import IGNORED, REVIEWED, LabelledImage
from nova_engine.training.targets import SOURCE_SNR


@dataclass(frozen=True)
class TrainingPatch:
    """A patch with the ellipses of all the labels that it shows."""

    pixels: Floats
    ellipses: Ellipses
    ids: Integers
    is_source: Mask
    is_own: Mask
    """False in the margin, where a label belongs to the next patch."""
    clicks: Ellipses
    """The labels as they were given, with axes of NaN where the user has set none."""
    is_detected: Mask
    """Whether the model that training starts from lists a source at the label."""
    coverage: Floats | None = None
    binned: bool = False

    def shaped_like(self, template: Template) -> Self:
        """With the template's ellipse for each clear source. An unfamiliar model's proposals are of its pieces."""
        rows = np.flatnonzero(self.is_source & np.isnan(self.clicks.a))
        fitted, snr = template.fitted(self.pixels, self.clicks.centres[rows])
        return replace(self, ellipses=self.ellipses.with_geometry(fitted[snr > SOURCE_SNR], rows[snr > SOURCE_SNR]))

    def on_binned(self, pixels: Floats, factor: int, rows: Mask) -> Self:
        """Some of its labels on a binned copy, where none counts as its own."""
        ellipses = self.ellipses[rows].rescaled(1 / factor)
        is_own = np.zeros(rows.sum(), bool)
        return type(self)(
            pixels,
            ellipses,
            self.ids[rows],
            self.is_source[rows],
            is_own,
            ellipses,
            self.is_detected[rows],
            binned=True,
        )

    def showing(self, rows: Mask) -> LabelledImage:
        """With only some of its labels. The others' places are left out, even of a reviewed area."""
        coverage = self.coverage
        if coverage is not None and not rows.all():
            coverage = np.where(covered(reach(self.ellipses[~rows]), coverage.shape), np.minimum(coverage, 0), coverage)
        sources = self.ellipses[rows & self.is_source]
        rejections = self.ellipses[rows & ~self.is_source]
        return LabelledImage(self.pixels, sources, rejections, coverage)


PATCH, MARGIN = 256, 64
MOST_PATCHES, UNLABELLED_PATCHES = 200, 8
"""A short run would see little of any more."""


def gather_patches(project: Project, detector: Detector, rng: Generator, progress: Progress) -> list[TrainingPatch]:
    images = {image.id: image for image in project.images.all()}
    teaching = rng.permutation(project.labels.teaching_images())[:MOST_PATCHES].tolist()
    labels = {image: project.labels.on(image) for image in teaching}
    wanted = _choose_tiles(images, labels, rng)
    needed = sorted({image for image, _ in wanted})
    parameters, lessons = fitted_parameters(project, detector), []
    for done, image in enumerate(needed):
        progress(done / len(needed), "Turning clicks into ellipses")
        try:
            pixels = images[image].read().good_pixels
        except NovaError:
            if image in labels:
                raise
            continue  # No label is lost with an unlabelled image.
        own = labels.get(image) or project.labels.on(image)
        for tile in (tile for its_image, tile in wanted if its_image == image):
            patch = Exposure.of_pixels(tile.cut(pixels))
            lesson = _lesson(patch, tile, own, detector, parameters)
            lessons += [lesson, *_binned_patches(lesson, patch)]
    return lessons


def _choose_tiles(
    images: dict[int, ProjectImage], labels: dict[int, ImageLabels], rng: Generator
) -> list[tuple[int, Tile]]:
    """Labelled ones, and then unlabelled sky, from other images as far as there are any."""
    wanted = [(image, tile) for image in labels for tile in _tiles(images[image]) if _teaches(labels[image], tile)]
    wanted = [wanted[row] for row in rng.permutation(len(wanted))[:MOST_PATCHES]]
    others = [image for image in rng.permutation(list(images)).tolist() if image not in labels] + list(labels)
    spare = [(image, tile) for image in others[: UNLABELLED_PATCHES // 2] for tile in _tiles(images[image])]
    spare = [entry for entry in spare if entry not in wanted]
    return wanted + [spare[row] for row in rng.permutation(len(spare))[:UNLABELLED_PATCHES]]


def _lesson(
    patch: Exposure, tile: Tile, labels: ImageLabels, detector: Detector, parameters: Parameters
) -> TrainingPatch:
    rows = tile.holds(labels.ellipses, MARGIN) & (labels.verdicts != Verdict.UNSURE)
    clicks = tile.local(labels.ellipses[rows])
    is_source = labels.is_source[rows]
    ellipses = label_ellipses(detector, patch, clicks, parameters)
    # A rejection stays where it was put. Its ellipse only sets how wide an area is taught as empty.
    x, y = np.where(is_source, ellipses.centres.T, clicks.centres.T)
    scored = detector.score(patch)
    return TrainingPatch(
        pixels=patch.snr_image,
        ellipses=replace(ellipses, x=x, y=y),
        ids=labels.ids[rows],
        is_source=is_source,
        is_own=tile.holds(labels.ellipses[rows]),
        clicks=clicks,
        is_detected=inside_any(claim(scored[scored.score >= detector.threshold]), clicks.centres),
        coverage=_coverage(labels, tile, patch.pixels.shape),
    )


def _tiles(image: ProjectImage) -> list[Tile]:
    return tiles(image.shape, PATCH, MARGIN)


def _teaches(labels: ImageLabels, tile: Tile) -> bool:
    probes = np.stack(
        np.meshgrid(np.arange(0.0, tile.shape[1], 8) + tile.x, np.arange(0.0, tile.shape[0], 8) + tile.y), -1
    )
    decided = labels.ellipses[labels.verdicts != Verdict.UNSURE]
    return bool(tile.holds(decided, margin=0.01).any() or labels.within(AreaKind.REVIEWED, probes.reshape(-1, 2)).any())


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


def _binned_patches(lesson: TrainingPatch, patch: Exposure) -> list[TrainingPatch]:
    """Giants and wide stars are found on binned pixels, so a verdict on one is taught there too."""
    sizes, lessons = lesson.ellipses.size, []
    if len(sizes) and np.median(sizes) > WIDE_SEEING[0] and min(patch.pixels.shape) > 8:
        lessons.append(lesson.on_binned(patch.halved, 2, np.ones(len(sizes), bool)))
    if (is_giant := sizes >= GIANT_SIGMA * BINNING).any() and BINNING in patch.binned:
        lessons.append(lesson.on_binned(patch.binned[BINNING], BINNING, is_giant))
    return lessons
