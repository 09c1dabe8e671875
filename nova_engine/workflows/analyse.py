"""The candidates and detections of a project's images, worked out on first use and then kept."""

from pathlib import Path

from nova_engine.candidates import find_candidates
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.imaging.sky import significance
from nova_engine.progress import Progress, silent
from nova_engine.project.images import ProjectImage
from nova_engine.project.project import Project
from nova_engine.project.results import Detections
from nova_engine.training.cgps import signed_heatmap


def candidates_of(project: Project, image: ProjectImage) -> Ellipses:
    if (candidates := project.results.candidates(image)) is None:
        candidates = find_candidates(image.read().pixels)
        project.results.store_candidates(image, candidates)
    return candidates


def detections_of(
    project: Project, image: ProjectImage, model: Path, device: str = "auto", progress: Progress = silent
) -> Detections:
    if (detections := project.results.detections(image, model)) is None:
        from nova_engine.workflows.detect import Detector  # Stored results are read without importing torch.

        detector = Detector(model, device=device)
        detections = Detections(detector.score(significance(image.read().pixels), progress), detector.threshold)
        project.results.store_detections(image, model, detections, signed_heatmap(detections.scored, image.shape))
    return detections
