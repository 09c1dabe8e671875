"""The parts of a project's images that Retrain works on, cut out so that memory does not grow with the frames."""

from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np
from numpy.random import Generator
from skimage.draw import polygon

from nova_engine.detection.detector import Detector
from nova_engine.detection.extended import find_extended
from nova_engine.detection.scales import main_scale
from nova_engine.detection.search import SCORE_FLOOR, propose
from nova_engine.errors import NovaError
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.footprints import covered
from nova_engine.geometry.matching import pair_up
from nova_engine.geometry.tiles import Tile, tiles
from nova_engine.io.hdus import card
from nova_engine.network.encoding import CLICK_SCATTER, claim
from nova_engine.network.model import Model
from nova_engine.progress import Progress
from nova_engine.project.analysis import Analysis
from nova_engine.project.images import ProjectImage
from nova_engine.project.label_ellipses import fitted_parameters, label_ellipses
from nova_engine.project.labels import AreaKind, ImageLabels, Verdict
from nova_engine.project.project import Project
from nova_engine.sources import NO_ID
from nova_engine.sparse_generation.staircase import Parameters
from nova_engine.training.examples import IGNORED, REVIEWED

SIDE, MARGIN = 256, 48
"""In searched pixels. The margin holds a training crop round a label on the patch's edge."""
LARGEST_WHOLE_FRAME = 768**2
"""A frame of up to this many searched pixels is one patch, since its tiles and their margins would be no smaller."""
MOST_PATCHES = 100
"""A short run would see too little of each of any more."""
UNLABELLED_IMAGES = 6
"""This many images without labels are added, so that the other instruments of a project are tested too."""
_UNSURE_RADIUS = 4.0
"""In pixels. Nothing is taught this near to a place that the user is unsure of."""


@dataclass(frozen=True, eq=False)
class Patch:
    """A part of an image with the labels that it shows, all in the pixels of the cutout."""

    image: ProjectImage
    tile: Tile
    exposure: Exposure
    scale: float
    """The main scale at which the whole frame is searched."""
    instrument: tuple[object, ...]
    """The telescope and the instrument that the frame's header names."""
    has_psf: bool
    """Whether the PSF was measured or given, and not merely assumed."""
    clicks: Floats
    """The (x, y) position that the user gave each label."""
    labels: Ellipses
    """The ellipse that each label stands for."""
    is_source: Mask
    marks_on_clumps: int
    """How many of the tile's own marks are on clumps of a large galaxy, which are not listed by default."""
    coverage: Floats
    """`REVIEWED`, `IGNORED` or 0 at each pixel."""

    @property
    def searched_pixels(self) -> float:
        """The number of pixels that the network is run on."""
        return self.exposure.pixels.size * self.scale**2

    def counts(self, places: Ellipses) -> Mask:
        """Return which places lie neither in the margin, which belongs to the next patch, nor in an ignored area."""
        return self.tile.holds(places.shifted(*self.tile.corner)) & (places.values_in(self.coverage) != IGNORED)


def gather_patches(project: Project, detector: Detector, rng: Generator, progress: Progress) -> list[Patch]:
    """Cut out the labelled parts of a project's images, and one part of each of a few unlabelled images."""
    images = {image.id: image for image in project.images.all()}
    labelled = rng.permutation(project.labels.teaching_images()).tolist()
    others = _varied([images[number] for number in rng.permutation(sorted(images.keys() - set(labelled)))])
    chosen = _varied([images[number] for number in labelled])[:MOST_PATCHES] + others[:UNLABELLED_IMAGES]
    parameters, patches = fitted_parameters(project, detector), []
    most_of_one_image = max(1, MOST_PATCHES // len(labelled))
    for done, image in enumerate(chosen):
        progress(done / len(chosen), "Turning clicks into ellipses")
        try:
            exposure = Analysis(project, image).exposure
        except NovaError:
            if image.id in labelled:
                raise
            continue  # No label is lost with an unlabelled image.
        labels, scale = project.labels.on(image.id), main_scale(detector.model, exposure)
        every = _tiles(image.shape, scale)
        wanted = [tile for tile in every if _has_labels(labels, tile)] or [every[len(every) // 2]]
        on_clumps = _on_clumps(detector.model, exposure, scale, labels.ellipses[labels.is_source & _decided(labels)])
        for row in rng.permutation(len(wanted))[:most_of_one_image]:
            patches.append(_patch(image, wanted[row], exposure, scale, labels, on_clumps, detector, parameters))
    return patches


def _varied(images: list[ProjectImage]) -> list[ProjectImage]:
    """Reorder images so that each folder and frame size, which may be an instrument of its own, comes early."""
    groups: dict[object, list[ProjectImage]] = {}
    for image in images:
        groups.setdefault((image.places[1].parent, image.shape), []).append(image)
    return [image for image in chain.from_iterable(zip_longest(*groups.values())) if image]


def _tiles(shape: tuple[int, int], scale: float) -> list[Tile]:
    if shape[0] * shape[1] * scale**2 <= LARGEST_WHOLE_FRAME:
        return [Tile(0, 0, shape, 0)]
    return tiles(shape, round(SIDE / scale), round(MARGIN / scale))


def _has_labels(labels: ImageLabels, tile: Tile) -> bool:
    """Return whether a tile holds a label to learn from, or may hold a part of a reviewed area."""
    first, last = np.array([tile.x, tile.y]), np.array([tile.x, tile.y]) + tile.shape[::-1]
    outlines = [area.outline for area in labels.areas if area.kind is AreaKind.REVIEWED]
    overlaps = any((outline.max(0) >= first).all() and (outline.min(0) < last).all() for outline in outlines)
    return overlaps or bool(tile.holds(labels.ellipses[_decided(labels)]).any())


def _decided(labels: ImageLabels) -> Mask:
    """Return which labels are marks or rejections outside the ignored areas."""
    return (labels.verdicts != Verdict.UNSURE) & ~labels.within(AreaKind.IGNORED, labels.points)


def _on_clumps(model: Model, whole: Exposure, scale: float, marks: Ellipses) -> Ellipses:
    """Return the marks that are on clumps. This takes the whole frame, since a galaxy may be larger than a tile."""
    # A spiral is first seen as its bulge, so its clumps may lie any number of that ellipse's sigmas away.
    if not len(marks) or not any(find_extended(model, whole, scale)):
        return marks[:0]
    found = propose(model, whole, SCORE_FLOOR, scale=scale)
    return marks[pair_up(claim(found[found.parent != NO_ID]), marks.centres) >= 0]


def _patch(
    image: ProjectImage,
    tile: Tile,
    whole: Exposure,
    scale: float,
    labels: ImageLabels,
    on_clumps: Ellipses,
    detector: Detector,
    parameters: Parameters,
) -> Patch:
    """Cut a tile out of a frame, and give each of the labels that it shows an ellipse."""
    exposure = whole if tile.shape == image.shape else whole.cutout(tile.part)
    rows = tile.holds(labels.ellipses, tile.margin) & _decided(labels)
    clicks, is_source = tile.local(labels.ellipses[rows]), labels.is_source[rows]
    ellipses = label_ellipses(detector, exposure, clicks, parameters)
    # A rejection stays where it was put. One on the rim of a source must not take that whole source's ellipse.
    is_off_centre = ~is_source & (np.hypot(*(ellipses.centres - clicks.centres).T) > CLICK_SCATTER)
    ellipses = ellipses.with_geometry(Ellipses.circles(clicks.centres[is_off_centre]), is_off_centre)
    x, y = np.where(is_source, ellipses.centres.T, clicks.centres.T)
    return Patch(
        image=image,
        tile=tile,
        exposure=exposure,
        scale=scale,
        instrument=tuple(card(whole.frame.header, name) for name in ("TELESCOP", "INSTRUME")),
        has_psf=bool(whole.given_psf or whole.psf.stars),
        clicks=clicks.centres,
        labels=replace(ellipses, x=x, y=y),
        is_source=is_source,
        marks_on_clumps=int(tile.holds(on_clumps).sum()),
        coverage=_coverage(labels, tile, exposure.pixels.shape),
    )


def _coverage(labels: ImageLabels, tile: Tile, shape: tuple[int, ...]) -> Floats:
    coverage = np.zeros(shape, np.float32)
    for area in sorted(labels.areas, key=lambda area: area.kind is AreaKind.IGNORED):
        x, y = (area.outline - tile.corner).T
        coverage[polygon(y, x, shape)] = IGNORED if area.kind is AreaKind.IGNORED else REVIEWED
    unsure = labels.points[labels.verdicts == Verdict.UNSURE] - tile.corner
    coverage[covered(Ellipses.circles(unsure, _UNSURE_RADIUS), shape)] = IGNORED
    return coverage
