"""Giving verdicts: by a click, over an area, or by drawing an ellipse. Each call is one undo step."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats, Mask
from nova_engine.geometry.matching import pair_up, points_inside
from nova_engine.geometry.moments import nearby_centre
from nova_engine.geometry.polygons import inside_polygon
from nova_engine.network.encoding import claim
from nova_engine.project.analysis import Analysis
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import Area, AreaKind, ImageLabels, Label, Square, Verdict
from nova_engine.project.project import Project


def mark(project: Project, image: str | Path, x_image: float, y_image: float, verdict: str = "source") -> None:
    """Label one place, at a 1-based position as in a catalogue. `verdict` is `source`, `reject` or `unsure`."""
    found = project.find_image(image)
    store(project, found, Label(found.id, float(x_image) - 1, float(y_image) - 1, Verdict.parse(verdict)))


def mark_area(project: Project, image: str | Path, corners: ArrayLike, kind: str = "reviewed") -> None:
    """Mark a polygon of 1-based (x, y) corners as `reviewed` or as `ignored`."""
    found = project.find_image(image)
    outline = np.asarray(corners, float) - 1
    if kind not in list(AreaKind):
        raise NovaError(f"An area is 'reviewed' or 'ignored', and not '{kind}'.")
    if outline.ndim != 2 or outline.shape[1] != 2 or len(outline) < 3 or not np.isfinite(outline).all():
        raise NovaError("An area needs at least three corners, each of an x and a y.")
    detected = Analysis(project, found).detections().accepted if kind == AreaKind.REVIEWED else Ellipses.empty()
    add_area(project, found, AreaKind(kind), outline, detected)


def click(
    project: Project,
    image: ProjectImage,
    x: float,
    y: float,
    verdict: Verdict,
    shown: list[Ellipses],
    slack: float,
    pixels: Floats | None = None,
) -> Label:
    """Label what was clicked: an earlier label, or else an ellipse of the first kind in `shown` that has one there.

    A rejection may land anywhere in a drawn outline. A mark must be near the centre, since a missed companion can lie
    inside the outline too. Failing both, a mark goes to the centre of the light. `slack` is the hand's aim.
    """
    place = np.array([x, y])
    for ellipses in (Ellipses.circles(project.labels.on(image.id, Square.round(x, y, slack + 3)).points, 0.1), *shown):
        away = np.maximum(abs(ellipses.x - x), abs(ellipses.y - y))
        ellipses = ellipses[away < DRAWN_SIGMAS * ellipses.a + slack + 8]
        target = ellipses.grown(DRAWN_SIGMAS) if verdict is Verdict.REJECT else claim(ellipses)
        hits = points_inside(target.grown(1, slack), place[None])[0]
        if len(hits):
            clicked = ellipses[[hits[np.hypot(*(ellipses.centres[hits] - place).T).argmin()]]]
            # A label that speaks for this source already is changed, and not contradicted.
            labelled = project.labels.on(image.id, Square.round(clicked.x[0], clicked.y[0], claim(clicked).a[0])).points
            own = labelled[pair_up(claim(clicked), labelled) == 0]
            own = own[_is_nearest(clicked, ellipses, own)]
            place = own[0] if len(own) else clicked.centres[0]
            break
    else:
        if pixels is not None and verdict is Verdict.SOURCE:
            place = nearby_centre(pixels, place, min(slack, 3) + 1)
    store(project, image, label := Label(image.id, float(place[0]), float(place[1]), verdict, (float(x), float(y))))
    return label


def _is_nearest(one: Ellipses, among: Ellipses, points: Floats) -> Mask:
    distances = np.linalg.norm(points[:, None] - among.centres, axis=2)
    return np.linalg.norm(points - one.centres, axis=1) <= distances.min(axis=1)


def store(project: Project, image: ProjectImage, label: Label) -> None:
    image.check_position(label.x, label.y)
    project.labels.add([label], f"{label.verdict} at {label.x + 1:.1f}, {label.y + 1:.1f} on {image.file_name}")


def reshape(project: Project, image: ProjectImage, source: Ellipses, ellipse: Ellipses) -> None:
    """Mark a source with an ellipse of the user's own, in place of the label that it had."""
    labels = project.labels.on(image.id)
    (x, y, a, b, theta) = ellipse.columns[:, 0].tolist()
    image.check_position(x, y)
    label = Label(image.id, x, y, Verdict.SOURCE, shape=image.checked_shape(a, b, theta))
    project.labels.add(
        [label],
        f"ellipse at {x + 1:.1f}, {y + 1:.1f} on {image.file_name}",
        replacing=labels.ids[pair_up(claim(source), labels.points) == 0],
    )


def label_all(project: Project, image: ProjectImage, outline: Floats, verdict: Verdict, shown: Ellipses) -> int:
    """Give one verdict to every ellipse and every earlier label inside an outline. Returns how many changed."""
    labels = project.labels.on(image.id)
    places = np.concatenate([labels.points, _unlabelled(labels, shown)])
    new = [Label(image.id, x, y, verdict) for x, y in places[inside_polygon(outline, places)].tolist()]
    return project.labels.add(new, f"{verdict} for {len(new)} places on {image.file_name}")


def add_area(project: Project, image: ProjectImage, kind: AreaKind, outline: Floats, detected: Ellipses) -> int:
    """A reviewed area vouches for the detections that are left in it, which become marks. Returns how many."""
    places = _unlabelled(project.labels.on(image.id), detected) if kind is AreaKind.REVIEWED else np.empty((0, 2))
    new = [Label(image.id, x, y, Verdict.SOURCE) for x, y in places[inside_polygon(outline, places)].tolist()]
    project.labels.add(new, f"{kind} area on {image.file_name}", [Area(image.id, kind, outline)])
    return len(new)


def erase(project: Project, image: ProjectImage, outline: Floats) -> int:
    """Take away the labels, and the whole areas, that lie inside an outline."""
    labels = project.labels.on(image.id)
    areas = [area.id for area in labels.areas if inside_polygon(outline, area.outline).all()]
    return project.labels.erase(
        labels.ids[inside_polygon(outline, labels.points)], areas, f"erasing on {image.file_name}"
    )


def _unlabelled(labels: ImageLabels, ellipses: Ellipses) -> Floats:
    return np.delete(ellipses.centres, (rows := pair_up(claim(ellipses), labels.points))[rows >= 0], axis=0)


def copy_labels(project: Project, image: ProjectImage, labels: ImageLabels) -> None:
    """Give an image the labels that it has in another project."""
    areas = [Area(image.id, area.kind, area.outline) for area in labels.areas]
    project.labels.add(labels.as_labels(image.id), f"earlier labels on {image.file_name}", areas)
