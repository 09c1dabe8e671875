"""Giving verdicts, one at a time or from a file."""

from pathlib import Path

import numpy as np

from nova_engine.detector.encoding import reach
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats, Mask
from nova_engine.geometry.matching import pair_up, points_inside
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.images import ProjectImage
from nova_engine.project.label_table import read_label_table
from nova_engine.project.labels import ImageLabels, Label, Verdict
from nova_engine.project.project import Project


def mark(project: Project, image: str | Path, x_image: float, y_image: float, verdict: str = "source") -> None:
    """Label one place, at a 1-based position as in a catalogue. `verdict` is `source` or `reject`."""
    found = ImageIndex(project.images.all()).find(image)
    _store(project, found, Label(found.id, float(x_image) - 1, float(y_image) - 1, Verdict.parse(verdict)))


def click(
    project: Project, image: ProjectImage, x: float, y: float, verdict: Verdict, shown: list[Ellipses], slack: float
) -> None:
    """Label what was clicked: an earlier label, or else an ellipse of the first kind in `shown` that has one there.

    A rejection may land anywhere in a drawn outline. A mark must be near the centre, since a missed companion can lie
    inside the outline too. `slack` is the aim of a hand, in image pixels.
    """
    labelled, place = project.labels.on(image.id).points, np.array([x, y])
    for ellipses in (Ellipses.circles(labelled, 0.1), *shown):
        target = ellipses.grown(DRAWN_SIGMAS) if verdict is Verdict.REJECT else reach(ellipses)
        hits = points_inside(target.grown(1, slack), place[None])[0]
        if len(hits):
            clicked = ellipses[[hits[np.hypot(*(ellipses.centres[hits] - place).T).argmin()]]]
            # A label that speaks for this source already is changed, and not contradicted.
            own = labelled[pair_up(reach(clicked), labelled) == 0]
            own = own[_is_nearest(clicked, ellipses, own)]
            place = own[0] if len(own) else clicked.centres[0]
            break
    _store(project, image, Label(image.id, float(place[0]), float(place[1]), verdict, (float(x), float(y))))


def _is_nearest(one: Ellipses, among: Ellipses, points: Floats) -> Mask:
    distances = np.linalg.norm(points[:, None] - among.centres, axis=2)
    return np.linalg.norm(points - one.centres, axis=1) <= distances.min(axis=1)


def _store(project: Project, image: ProjectImage, label: Label) -> None:
    image.check_position(label.x, label.y)
    project.labels.add([label], f"{label.verdict} at {label.x + 1:.1f}, {label.y + 1:.1f} on {image.file_name}")


def copy_labels(project: Project, image: ProjectImage, labels: ImageLabels) -> None:
    """Give an image the labels that it has in another project, as one undo step."""
    verdicts = [Verdict.SOURCE if is_source else Verdict.REJECT for is_source in labels.is_source]
    copies = (Label(image.id, x, y, verdict) for (x, y), verdict in zip(labels.points.tolist(), verdicts, strict=True))
    project.labels.add(copies, f"earlier labels on {image.file_name}")


def import_labels(project: Project, file: str | Path) -> int:
    """Read a table of labels as one undo step, and return how many were new. A bad row imports nothing."""
    labels = read_label_table(Path(file), ImageIndex(project.images.all()))
    return project.labels.add(labels, f"import of {Path(file).name}")
