"""From an image, several images together, or a project, to a list of sources. Only this module needs a model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from astropy.table import Table

from nova_engine.catalog.table import stacked
from nova_engine.errors import NovaError
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.matching import inside_any
from nova_engine.io.frame import Frame
from nova_engine.label_files.positions import read_positions
from nova_engine.multi_image.inputs import ImageInput
from nova_engine.multi_image.listing import catalog_ellipses, list_from_table
from nova_engine.multi_image.registration import register
from nova_engine.multi_image.shapes import OWN_SIGMAS
from nova_engine.multi_image.source_list import SourceList
from nova_engine.multi_image.stacking import detect_together
from nova_engine.multi_image.star_field import StarField
from nova_engine.multi_image.transform import Transform
from nova_engine.network.model_paths import bundled_model
from nova_engine.photometry.settings import Photometry
from nova_engine.progress import Progress, silent
from nova_engine.project.analysis import Analysis, detector_for
from nova_engine.project.export import image_catalog
from nova_engine.project.images import ProjectImage
from nova_engine.project.project import Project


@dataclass(frozen=True)
class Detection:
    """How to detect: the model, or None for the bundled one, the threshold and the device."""

    model: Path | None
    threshold: float | None
    device: str

    def catalog(self, image: ImageInput) -> tuple[Table, Frame | None]:
        """Return the catalogue that `nova detect` makes of an image, and its frame unless it has several chips."""
        tables, frame = {}, None
        for _, frame in image.frames():
            tables[frame.hdu] = self._table(frame, image.photometry)
        if len(tables) > 1:
            return stacked(list(tables.values()), "EXT_NUMBER", list(tables)), None
        return tables.popitem()[1], frame

    def ellipses(self, exposure: Exposure) -> Ellipses:
        """Return the detections of one frame, best first."""
        return catalog_ellipses(read_positions(self._table(exposure.frame, Photometry())))

    def _table(self, frame: Frame, photometry: Photometry) -> Table:
        detector = detector_for(self.model or bundled_model(), self.device).at_threshold(self.threshold)
        return detector.frame_catalog(frame, photometry)


def list_from_image(
    image: ImageInput, detection: Detection, others: Sequence[ImageInput], aligned: bool, progress: Progress
) -> SourceList:
    """Detect on an image, with the NUMBERs of its catalogue, or together with the `others` if there are any."""
    if others:
        name, frame = next(image.frames())
        if frame.chips > 1:
            raise NovaError(f"{image.name} has several chips. To detect on the images together, choose one HDU.")
        exposure, seen = detect_together(Exposure(frame), others, detection.ellipses, aligned, progress)
        return _numbered(name, exposure, seen, frame.checksum)
    table, only = detection.catalog(image)
    if only is None and len(table):
        if "ALPHA_J2000" not in table.colnames:
            raise NovaError(f"{image.name} has several chips, and no WCS that relates them. Choose one HDU.")
        return list_from_table(read_positions(table), [image], None, silent)
    return _numbered(
        image.name,
        image.photometry.exposure_of(only or next(image.frames())[1]),
        catalog_ellipses(read_positions(table)),
    )


def project_inputs(project: Project) -> list[ImageInput]:
    """Return a project's images, each with its own photometry settings."""
    settings = project.settings.get()
    return [ImageInput(image.name, image, settings.photometry_of(image.id)) for image in project.images.all()]


def list_from_project(project: Project, image: str | Path | None, device: str, aligned: bool) -> SourceList:
    """List an image's curated sources, and then those that the user has marked on other images of its sky."""
    images = project.images.all()
    if not images:
        raise NovaError("The project has no image.")
    labelled = project.labels.counts()
    marks = {each.id: project.labels.on(each.id) for each in images if each.id in labelled}
    own = {id_: int((~labels.automatic).sum()) for id_, labels in marks.items()}
    chosen = max(images, key=lambda each: own.get(each.id, 0)) if image is None else project.find_image(image)
    analysis = Analysis(project, chosen, device=device)
    seen = catalog_ellipses(read_positions(image_catalog(analysis)))
    field = StarField.of(analysis.exposure)
    for other in (each for each in images if each.id != chosen.id and own.get(each.id)):
        points = marks[other.id].points[marks[other.id].is_source & ~marks[other.id].automatic]
        if len(points):
            with suppress(NovaError):  # Measuring that image will say why it cannot be placed.
                points = _transform(field, project, other, aligned).inverse(points)
                a, b = np.nan_to_num([seen.a, seen.b], nan=field.fwhm / 2)
                taken = Ellipses.of(seen.x, seen.y, a, b, seen.theta)
                points = points[field.holds(points) & ~inside_any(taken.grown(OWN_SIGMAS), points)]
                seen = Ellipses.join([seen, Ellipses.of(points[:, 0], points[:, 1], np.nan, np.nan)])
    return _numbered(chosen.name, analysis.exposure, seen)


def _transform(field: StarField, project: Project, image: ProjectImage, aligned: bool) -> Transform:
    other = StarField.of(Analysis(project, image).exposure)
    return Transform(field, other) if aligned else register(field, other)


def _numbered(name: str, exposure: Exposure, seen: Ellipses, checksum: str | None = None) -> SourceList:
    if not len(seen):
        raise NovaError(f"{name}: no source was found on it.")
    listed = SourceList.on(name, exposure, seen, np.arange(1, len(seen) + 1))
    return replace(listed, checksum=checksum) if checksum else listed
