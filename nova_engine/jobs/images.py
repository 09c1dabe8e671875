"""The jobs that work out what the panel shows of one image. They leave their results in the project's cache."""

from dataclasses import dataclass

from nova_engine.jobs.job import Job, Lane, Result
from nova_engine.progress import Notify, Progress
from nova_engine.project.analysis import Analysis
from nova_engine.project.label_ellipses import source_ellipses


@dataclass(frozen=True, eq=False)
class ImageJob(Job[Result]):
    """A job on one of the project's images."""

    image: int
    """The image's id."""

    def analysis(self, model: int | None = None) -> Analysis:
        """Return the image's analysis by the model of this number, or by the one in use."""
        path = None if model is None else self.project.models.get(model).path
        analysis = Analysis(self.project, self.project.images.get(self.image), path)
        analysis.frame  # noqa: B018 - read now, so that a stored result is checked against the frame's mask.
        return analysis


@dataclass(frozen=True)
class FindCandidates(ImageJob[None]):
    title = "Finding SEP's candidates"
    lane = Lane.VIEW

    def run(self, progress: Progress, notify: Notify) -> None:
        self.analysis().candidates()


@dataclass(frozen=True)
class Detect(ImageJob[None]):
    title = "Detecting"
    lane = Lane.VIEW

    model: int | None = None

    def run(self, progress: Progress, notify: Notify) -> None:
        self.analysis(self.model).detections(progress)


@dataclass(frozen=True)
class GenerateEllipses(ImageJob[None]):
    title = "Fitting ellipses to your marks"
    lane = Lane.VIEW

    def run(self, progress: Progress, notify: Notify) -> None:
        source_ellipses(self.analysis(), self.project.labels.on(self.image))
