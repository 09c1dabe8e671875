"""A project's labels as the trainer's examples: patches round them, so that memory does not grow with the frames."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from skimage.draw import polygon

from nova_engine.detector.giants import GIANT_SIGMA
from nova_engine.detector.search import WIDE_SEEING
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.footprints import covered
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.imaging.scales import BINNING, Pyramid
from nova_engine.progress import Progress
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import AreaKind, ImageLabels, Verdict
from nova_engine.project.project import Project
from nova_engine.sparse_generation.staircase import Parameters
from nova_engine.training.examples import IGNORED, REVIEWED
from nova_engine.training.lesson import Lesson
from nova_engine.workflows.detect import Detector
from nova_engine.workflows.shapes import fitted_parameters, label_ellipses

PATCH, MARGIN = 256, 64
MOST_PATCHES, UNLABELLED_PATCHES = 200, 8
"""A short run would see little of any more."""


def gather_lessons(project: Project, detector: Detector, rng: Generator, progress: Progress) -> list[Lesson]:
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
            patch = Pyramid(tile.cut(pixels))
            lesson = _lesson(patch, tile, own, detector, parameters)
            lessons += [lesson, *_binned_lessons(lesson, patch)]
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


def _lesson(patch: Pyramid, tile: Tile, labels: ImageLabels, detector: Detector, parameters: Parameters) -> Lesson:
    rows = tile.holds(labels.ellipses, MARGIN) & (labels.verdicts != Verdict.UNSURE)
    clicks = tile.local(labels.ellipses[rows])
    is_source = labels.is_source[rows]
    ellipses = label_ellipses(detector, patch, clicks, parameters)
    # A rejection stays where it was put. Its ellipse only sets how wide an area is taught as empty.
    x, y = np.where(is_source, ellipses.centres.T, clicks.centres.T)
    return Lesson(
        pixels=patch.significance,
        ellipses=replace(ellipses, x=x, y=y),
        ids=labels.ids[rows],
        is_source=is_source,
        is_own=tile.holds(labels.ellipses[rows]),
        clicks=clicks,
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


def _binned_lessons(lesson: Lesson, patch: Pyramid) -> list[Lesson]:
    """Giants and wide stars are found on binned pixels, so a verdict on one is taught there too."""
    sizes, lessons = lesson.ellipses.size, []
    if len(sizes) and np.median(sizes) > WIDE_SEEING[0] and min(patch.pixels.shape) > 8:
        lessons.append(lesson.on_binned(patch.halved, 2, np.ones(len(sizes), bool)))
    if (is_giant := sizes >= GIANT_SIGMA * BINNING).any() and BINNING in patch.binned:
        lessons.append(lesson.on_binned(patch.binned[BINNING], BINNING, is_giant))
    return lessons
