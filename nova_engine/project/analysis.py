"""Computing the candidates and detections of a project's image once. Stored ones are read without torch."""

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
from nova_engine.project.images import ProjectImage, file_state
from nova_engine.project.project import Project
from nova_engine.project.settings import PER_IMAGE, ProjectSettings
from nova_engine.sources import Sources

if TYPE_CHECKING:
    from nova_engine.detection.detector import Detector


@dataclass(frozen=True)
class Detections:
    """Every place that a model scored on an image, and the score from which a place is a detection."""

    scored: Sources
    threshold: float

    @property
    def accepted(self) -> Sources:
        """The places at or above the threshold."""
        return self.scored[self.scored.score >= self.threshold]


def detector_for(model: Path, device: str) -> Detector:
    """Return a detector for a model file. The last few are kept loaded."""
    return _detector(model, model_checksum(model), device)


@lru_cache(3)
def _detector(model: Path, _checksum: str, device: str) -> Detector:
    from nova_engine.detection.detector import Detector

    return Detector(model, device=device)


class Analysis:
    """The results of one model on one image. A `stored_` method returns None until its result has been computed.

    The model is by default the project's current one, and the device `auto` is the project's own choice.
    """

    def __init__(self, project: Project, image: ProjectImage, model: Path | None = None, device: str = "auto") -> None:
        self.project, self.image, self._device = project, image, device
        self.model = model or project.models.current()
        self._computed: Detections | None = None  # A read-only project stores nothing.

    @cached_property
    def settings(self) -> ProjectSettings:
        """The project's settings, as they were when first asked for."""
        return self.project.settings.get()

    @property
    def device(self) -> str:
        """Where the network runs."""
        return self.settings.device if self._device == "auto" else self._device

    @property
    def photometry(self) -> Photometry:
        """The photometry settings of this image."""
        return self.settings.photometry_of(self.image.id)

    @cached_property
    def frame(self) -> Frame:
        """The image as its file holds it."""
        return self.image.read()

    @cached_property
    def exposure(self) -> Exposure:
        """The frame with its sky, its PSF, and any gain and saturation level that the user has given."""
        return self.photometry.exposure_of(self.frame)

    @property
    def detector(self) -> Detector:
        """The model, loaded on the device."""
        return detector_for(self.model, self.device).with_clumps(self.settings.clumps)

    def result(self, kind: str, *inputs: object) -> Result:
        """Return where to store a result that depends on the exposure, the model and `inputs`."""
        photometry = self.photometry
        given = photometry.model_dump(include=set(PER_IMAGE) - {"zero_point"})
        psf = file_state(photometry.psf) if photometry.psf and photometry.psf.is_file() else None
        model = model_checksum(self.model), self.settings.clumps
        return self.project.results.of(self.image, kind, model, given, psf, *inputs)

    def stored_candidates(self) -> Ellipses | None:
        """Return SEP's candidates, if they have been found."""
        stored = self._candidates_result().load()
        return Ellipses(*stored["ellipses"]) if stored else None

    def candidates(self) -> Ellipses:
        """Return SEP's candidates, and find them if need be."""
        if (found := self.stored_candidates()) is None:
            result = self._candidates_result()
            found = find_candidates(self.frame.good_pixels, self.settings.sep)
            result.store({"ellipses": found.columns})
        return found

    def stored_detections(self) -> Detections | None:
        """Return the model's detections, if they have been made."""
        if not (stored := self.result("detections").load()):
            return None
        scored = Sources(**{field.name: stored[field.name] for field in fields(Sources)})
        return self._detections(scored, float(stored["threshold"]))

    def detections(self, progress: Progress = silent) -> Detections:
        """Return the model's detections, and run the model if need be."""
        if found := self.stored_detections() or self._computed:
            return found
        # The result is named first, so that a mask that changes meanwhile does not get these detections.
        result = self.result("detections")
        scored, threshold = self.detector.score(self.exposure, progress), self.detector.threshold
        result.store(scored.arrays | {"threshold": threshold})
        self._computed = self._detections(scored, threshold)
        return self._computed

    def _candidates_result(self) -> Result:
        return self.project.results.of(self.image, "candidates", self.settings.sep)

    def _detections(self, scored: Sources, threshold: float) -> Detections:
        return Detections(scored, threshold if self.settings.threshold is None else self.settings.threshold)
