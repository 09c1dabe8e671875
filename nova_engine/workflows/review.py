"""The review queue over a whole project."""

from astropy.table import Table

from nova_engine.active.queue import rank_cases
from nova_engine.progress import Progress, silent
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.project import Project
from nova_engine.workflows.analyse import candidates_of, detections_of


def review_queue(project: Project, count: int = 20, device: str = "auto", progress: Progress = silent) -> Table:
    """The unlabelled places most worth a verdict, first things first, at 1-based positions."""
    images, model, ranked = project.images.all(), project.models.current(), []
    for done, image in enumerate(images, 1):
        found, labelled = detections_of(project, image, model, device), project.labels.on(image.id).points
        cases = rank_cases(found.scored, found.threshold, candidates_of(project, image), labelled, count)
        ranked += [(case, image) for case in cases]
        progress(done / len(images), f"Ranking {image.file_name}")
    ranked.sort(key=lambda entry: -entry[0].priority)
    index = ImageIndex(images)
    rows = [(index.reference(image), case.x + 1, case.y + 1, case.score, case.reason) for case, image in ranked[:count]]
    return Table(
        rows=rows, names=("image", "X_IMAGE", "Y_IMAGE", "SCORE", "reason"), dtype=(str, float, float, float, str)
    )
