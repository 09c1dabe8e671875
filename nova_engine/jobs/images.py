"""The jobs that work out what the panel shows of one image."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nova_engine.display.coordinates import fitted_affine, grid_round
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats
from nova_engine.jobs.job import Job, Lane
from nova_engine.progress import Notify, Progress
from nova_engine.project.analysis import Analysis
from nova_engine.project.label_ellipses import source_ellipses


@dataclass(frozen=True, eq=False)
class ImageJob[Result](Job[Result]):
    """A job on one of the project's images."""

    image: int
    """The image's id."""

    def analysis(self, model: int | None = None) -> Analysis:
        """Return the image's analysis by the model of this number, or by the one in use."""
        path = None if model is None else self.project.models.get(model).path
        return Analysis(self.project, self.project.images.get(self.image), path)


@dataclass(frozen=True)
class FindCandidates(ImageJob[None]):
    """Store SEP's candidates for an image."""

    title = "Finding SEP's candidates"
    lane = Lane.VIEW

    def run(self, progress: Progress, notify: Notify) -> None:
        self.analysis().candidates()


def stored_notices(analysis: Analysis) -> list[str] | None:
    """Return what `Detect` had to say about an image, or None if it has not run."""
    stored = analysis.result("notices").load()
    return bytes(stored["text"]).decode().splitlines() if stored else None


def store_notices(analysis: Analysis, notices: Iterable[str]) -> None:
    analysis.result("notices").store({"text": np.frombuffer("\n".join(notices).encode(), np.uint8)})


@dataclass(frozen=True)
class Detect(ImageJob[None]):
    """Store the detections of a model, by default the one in use, and the notices about how the frame was searched."""

    title = "Detecting"
    lane = Lane.VIEW

    model: int | None = None

    def run(self, progress: Progress, notify: Notify) -> None:
        from nova_engine.detection.search import notices

        analysis = self.analysis(self.model)
        analysis.detections(progress)
        store_notices(analysis, [*analysis.exposure.notices, *notices(analysis.detector.model, analysis.exposure)])


@dataclass(frozen=True)
class GenerateEllipses(ImageJob[None]):
    """Store the ellipses that Sparse Generation fits to an image's marks."""

    title = "Fitting ellipses to your marks"
    lane = Lane.VIEW

    def run(self, progress: Progress, notify: Notify) -> None:
        source_ellipses(self.analysis(), self.project.labels.on(self.image))


@dataclass(frozen=True)
class FitImage(ImageJob[Floats]):
    """Fit the catalogue's sources, and return one of the fit's images."""

    title = "Fitting the sources"
    lane = Lane.VIEW

    name: Literal["model", "residual", "sky"]

    def run(self, progress: Progress, notify: Notify) -> Floats:
        from nova_engine.photometry.scene import fit_scene
        from nova_engine.project.curation import curate

        analysis = self.analysis()
        listed = curate(analysis, self.project.labels.on(self.image)).listed
        return fit_scene(analysis.exposure, listed, images=[self.name]).images[self.name]


@dataclass(frozen=True)
class MatchStars(ImageJob[Floats | None]):
    """Return the affine matrix from the image's (x, y) to another's, or None if their stars do not match."""

    title = "Matching the stars of the two images"

    other: int

    def run(self, progress: Progress, notify: Notify) -> Floats | None:
        from nova_engine.multi_image.registration import register
        from nova_engine.multi_image.star_field import StarField

        images = self.project.images.get(self.image), self.project.images.get(self.other)
        fields = [StarField.of(Analysis(self.project, image).exposure) for image in images]
        try:
            transform = register(fields[0], fields[1])
        except NovaError:
            return None
        points = grid_round(np.array(images[0].shape[::-1]) / 2, min(images[0].shape) / 2)
        return fitted_affine(points, transform(points))
