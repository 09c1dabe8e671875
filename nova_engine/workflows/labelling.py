"""Giving verdicts, one at a time or from a file."""

from pathlib import Path

import numpy as np

from nova_engine.detector.encoding import reach
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses
from nova_engine.geometry.matching import points_inside
from nova_engine.project.images import ImageIndex, ProjectImage
from nova_engine.project.label_table import read_label_table
from nova_engine.project.labels import Label, Verdict
from nova_engine.project.project import Project


def mark(project: Project, image: str | Path, x_image: float, y_image: float, verdict: str = "source") -> None:
    """Label one place, at a 1-based position as in a catalogue. `verdict` is `source` or `reject`."""
    if verdict not in list(Verdict):
        raise NovaError(f"The verdict '{verdict}' is neither 'source' nor 'reject'.")
    click(project, ImageIndex(project.images.all()).find(image), x_image - 1, y_image - 1, Verdict(verdict), [], 0)


def click(
    project: Project, image: ProjectImage, x: float, y: float, verdict: Verdict, shown: list[Ellipses], slack: float
) -> None:
    """Label what was clicked: the nearest ellipse that the click is on, in the first of `shown` that has one.

    A rejection may land anywhere in a drawn outline. A mark must be near the centre, since a missed companion can lie
    inside the outline too. `slack` is the aim of a hand, in image pixels.
    """
    image.check_position(x, y)
    point, centre = np.array([[x, y]]), (x, y)
    aim = reach if verdict is Verdict.SOURCE else lambda ellipses: ellipses.grown(DRAWN_SIGMAS)
    targets = [aim(ellipses).grown(1, slack) for ellipses in shown]
    # A label on empty sky is a target too, so that a second click changes it and does not add another.
    targets.append(Ellipses.circles(project.labels.on(image.id).points, slack + 1e-3))
    for ellipses in targets:
        hit = ellipses[points_inside(ellipses, point)[0]]
        if len(hit):
            centre = hit.centres[np.hypot(hit.x - x, hit.y - y).argmin()].tolist()
            break
    description = f"{verdict} at {centre[0] + 1:.1f}, {centre[1] + 1:.1f} on {image.file_name}"
    project.labels.add(
        [Label(image.id, float(centre[0]), float(centre[1]), verdict, (float(x), float(y)))], description
    )


def import_labels(project: Project, file: str | Path) -> int:
    """Read a table of labels as one undo step, and return how many were new. A bad row imports nothing."""
    labels = read_label_table(Path(file), ImageIndex(project.images.all()))
    return project.labels.add(labels, f"import of {Path(file).name}")
