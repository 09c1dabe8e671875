"""What is worked out for a project's image, on first use, and then kept. What is kept is read without torch."""

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from nova_engine.detection.candidates import find_candidates
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.io.frame import Frame
from nova_engine.network.model_paths import model_checksum
from nova_engine.photometry.settings import Photometry
from nova_engine.progress import Progress, silent
from nova_engine.project.cache import Result
from nova_engine.project.images import ProjectImage
from nova_engine.project.project import Project
from nova_engine.project.settings import ProjectSettings
from nova_engine.sources import Sources

if TYPE_CHECKING:
    from nova_engine.detection.detector import Detector


@dataclass(frozen=True)
class Detections:
    """A model's view of an image: everything that it scored, and the cut that makes a detection of it."""

    scored: Sources
    threshold: float

    @property
    def accepted(self) -> Sources:
        return self.scored[self.scored.score >= self.threshold]


def detector_for(model: Path, device: str) -> "Detector":
    return _detector(model, model_checksum(model), device)


@lru_cache(3)
def _detector(model: Path, _checksum: str, device: str) -> "Detector":
    from nova_engine.detection.detector import Detector

    return Detector(model, device=device)


class Analysis:
    """Of one image by one model, by default the project's current one. A `stored_` result is None until it is made."""

    def __init__(self, project: Project, image: ProjectImage, model: Path | None = None, device: str = "auto") -> None:
        self.project, self.image, self.device = project, image, device
        self.model = model or project.models.current()

    @cached_property
    def settings(self) -> ProjectSettings:
        return self.project.settings.get()

    @property
    def photometry(self) -> Photometry:
        """The photometry settings of this image."""
        return self.settings.photometry_of(self.image.id)

    @cached_property
    def frame(self) -> Frame:
        return self.image.read()

    @cached_property
    def exposure(self) -> Exposure:
        return Exposure(self.frame)

    @property
    def detector(self) -> "Detector":
        return detector_for(self.model, self.device)

    def result(self, kind: str, *inputs: object) -> Result:
        """One that depends on the image, the model and `inputs`."""
        return self.project.results.of(self.image, kind, model_checksum(self.model), *inputs)

    def stored_candidates(self) -> Ellipses | None:
        stored = self._candidates_result.load()
        return Ellipses(*stored["ellipses"]) if stored else None

    def candidates(self) -> Ellipses:
        if (found := self.stored_candidates()) is None:
            found = find_candidates(self.frame.good_pixels, self.settings.sep)
            self._candidates_result.store({"ellipses": found.columns})
        return found

    def stored_detections(self) -> Detections | None:
        stored = self.result("detections").load()
        # A mask beside the image may have come or gone since. That shows only once the image has been read.
        if not stored or ("frame" in vars(self) and stored["masked"] != self._masked):
            return None
        return self._detections(
            Sources(**{field.name: stored[field.name] for field in fields(Sources)}), float(stored["threshold"])
        )

    def detections(self, progress: Progress = silent) -> Detections:
        if (found := self.stored_detections()) is None:
            scored = self.detector.score(self.exposure, progress)
            threshold = self.detector.threshold
            self.result("detections").store(scored.arrays | {"threshold": threshold, "masked": self._masked})
            found = self._detections(scored, threshold)
        return found

    @property
    def _candidates_result(self) -> Result:
        return self.project.results.of(self.image, "candidates", self.settings.sep)

    @property
    def _masked(self) -> int:
        return 0 if self.frame.bad is None else int(self.frame.bad.sum())

    def _detections(self, scored: Sources, threshold: float) -> Detections:
        return Detections(scored, threshold if self.settings.threshold is None else self.settings.threshold)
