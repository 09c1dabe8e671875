"""What is worked out for a project's image, on first use, and then kept. What is kept is read without torch."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nova_engine.active.cases import Cases
from nova_engine.candidates import find_candidates
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.imaging.frame import Frame
from nova_engine.imaging.scales import Pyramid
from nova_engine.progress import Progress, silent
from nova_engine.project.images import ProjectImage
from nova_engine.project.models import model_checksum
from nova_engine.project.project import Project
from nova_engine.project.results import Result
from nova_engine.project.settings import ProjectSettings

if TYPE_CHECKING:
    from nova_engine.workflows.detect import Detector

SECOND_VIEW_DIMMING = 0.9


@dataclass(frozen=True)
class Detections:
    """A model's view of an image: everything that it scored, and the cut that makes a detection of it."""

    scored: Ellipses
    threshold: float

    @property
    def accepted(self) -> Ellipses:
        return self.scored[self.scored.score >= self.threshold]


def detector_for(model: Path, device: str) -> "Detector":
    return _detector(model, model_checksum(model), device)


@lru_cache(3)
def _detector(model: Path, _checksum: str, device: str) -> "Detector":
    from nova_engine.workflows.detect import Detector

    return Detector(model, device=device)


class Analysis:
    """Of one image by one model, by default the project's current one. A `stored_` result is None until it is made."""

    def __init__(self, project: Project, image: ProjectImage, model: Path | None = None, device: str = "auto") -> None:
        self.project, self.image, self.device = project, image, device
        self.model = model or project.models.current()

    @cached_property
    def settings(self) -> ProjectSettings:
        return self.project.settings.get()

    @cached_property
    def frame(self) -> Frame:
        return self.image.read()

    @cached_property
    def pyramid(self) -> Pyramid:
        return Pyramid(self.frame.good_pixels)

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
        return self._detections(Ellipses(*stored["ellipses"]), float(stored["threshold"]))

    def detections(self, progress: Progress = silent) -> Detections:
        if (found := self.stored_detections()) is None:
            scored = self.detector.score(self.pyramid, progress)
            threshold = self.detector.threshold
            self.result("detections").store(
                {"ellipses": scored.columns, "threshold": threshold, "masked": self._masked}
            )
            found = self._detections(scored, threshold)
        return found

    def cases(self) -> Cases:
        result = self.result("cases", self.settings.sep, self.settings.threshold)
        if stored := result.load():
            return Cases(**stored)
        found, significance = self.detections(), self.pyramid.significance
        noise = np.random.default_rng(0).standard_normal(significance.shape, np.float32)
        shallower = SECOND_VIEW_DIMMING * significance + (1 - SECOND_VIEW_DIMMING**2) ** 0.5 * noise
        second_view = self.detector.score(Pyramid(shallower))
        cases = Cases.find(found.scored, second_view, found.threshold, self.candidates(), significance)
        result.store(cases.arrays)
        return cases

    @property
    def _candidates_result(self) -> Result:
        return self.project.results.of(self.image, "candidates", self.settings.sep)

    @property
    def _masked(self) -> int:
        return 0 if self.frame.bad is None else int(self.frame.bad.sum())

    def _detections(self, scored: Ellipses, threshold: float) -> Detections:
        return Detections(scored, threshold if self.settings.threshold is None else self.settings.threshold)
