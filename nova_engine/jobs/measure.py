"""The jobs that work on all of a project's images of one sky, or compare one with a reference catalogue."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nova_engine.errors import USER_ERRORS, UnknownColumnsError, counted
from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.windows import Window
from nova_engine.jobs.images import ImageJob
from nova_engine.jobs.job import Changes, Job
from nova_engine.progress import Notify, Progress

if TYPE_CHECKING:
    from nova_engine.multi_image.cross_match import CrossMatch
    from nova_engine.multi_image.repeats import AutomaticLabels
    from nova_engine.multi_image.results import ForcedPhotometry


@dataclass(frozen=True)
class MeasureAllImages(ImageJob["ForcedPhotometry"]):
    """Measure the curated sources of the job's image on every image of the project."""

    title = "Measuring on all images"

    def run(self, progress: Progress, notify: Notify) -> ForcedPhotometry:
        from nova_engine.batch.measure import measure_project

        return measure_project(self.project, f"#{self.image}", progress=progress, notify=notify)

    def describe(self, result: ForcedPhotometry) -> str:
        return f"Measured {counted(result.sources.listed, 'source')} on {counted(len(result.images), 'image')}."


@dataclass(frozen=True)
class LabelFromOtherFrames(ImageJob["AutomaticLabels"]):
    """Make automatic labels on all the images that show the sky of the job's image."""

    title = "Comparing the images"
    changes = Changes.LABELS

    def run(self, progress: Progress, notify: Notify) -> AutomaticLabels:
        from nova_engine.multi_image.repeats import label_from_other_frames

        return label_from_other_frames(self.project, f"#{self.image}", progress=progress, notify=notify)

    def describe(self, result: AutomaticLabels) -> str:
        return f"{result} Undo takes them all back."


@dataclass(frozen=True)
class CutStamps(Job[dict[int, Floats]]):
    """Cut a square of pixels from each of some images, and return them by the image's id."""

    title = "Reading the other images"

    windows: tuple[tuple[int, Window], ...]

    def run(self, progress: Progress, notify: Notify) -> dict[int, Floats]:
        stamps = {}
        for image, window in self.windows:
            stamps[image] = np.full((window.side, window.side), np.nan)
            with suppress(*USER_ERRORS):  # A missing image has a blank stamp, and says why when it is opened.
                stamps[image] = window.pixels(self.project.images.get(image).read().good_pixels)
        return stamps


@dataclass(frozen=True)
class ReferenceOverlay:
    """A cross-match, with its three kinds of place as 0-based (x, y) on the image."""

    match: CrossMatch
    matched: Floats
    only_in_catalog: Floats
    only_in_reference: Floats
    columns: list[str]
    """The reference's columns, but for its positions."""


@dataclass(frozen=True)
class CompareWithReference(ImageJob[ReferenceOverlay | UnknownColumnsError]):
    """Cross-match the curated catalogue of the job's image with a file, and fit a zero point if a column is named.

    If the user must name the file's position columns, the result is the error that says so.
    """

    title = "Matching the reference catalogue"

    file: Path
    magnitude: str | None = None
    columns: tuple[str, str] | None = None
    coordinates: str | None = None

    def run(self, progress: Progress, notify: Notify) -> ReferenceOverlay | UnknownColumnsError:
        from nova_engine.label_files.positions import read_positions
        from nova_engine.multi_image.cross_match import compare
        from nova_engine.project.export import image_catalog

        try:
            reference = read_positions(self.file, self.columns, self.coordinates)
        except UnknownColumnsError as question:
            return question
        analysis = self.analysis()
        places = reference.on(analysis.frame)
        catalog = read_positions(image_catalog(analysis))
        match = compare(catalog, reference, self.magnitude, frame=analysis.frame)
        matched, lone, missed = match.rows
        positions = {name for pair in reference.columns for name in pair.names}
        columns = [name for name in reference.table.names if name not in positions]
        return ReferenceOverlay(match, places[matched], catalog.on(analysis.frame)[lone], places[missed], columns)
