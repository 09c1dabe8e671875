"""Giving verdicts and classes: by a click, over an area, or by drawing an ellipse. Each call is one undo step."""

import numpy as np
from numpy.typing import ArrayLike

from nova_engine.errors import NovaError, counted
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses, Floats, Mask
from nova_engine.geometry.matching import inside_any, pair_up, points_inside
from nova_engine.geometry.moments import nearby_centre
from nova_engine.geometry.polygons import inside_polygon
from nova_engine.network.encoding import claim
from nova_engine.project.analysis import Analysis
from nova_engine.project.curation import labels_of
from nova_engine.project.images import ProjectImage
from nova_engine.project.label_store import SAME_PLACE
from nova_engine.project.labels import Area, AreaKind, ImageLabels, Label, Square, Verdict
from nova_engine.project.project import ImageReference, Project

_NEAR = 8.0
"""In pixels, beyond an ellipse's outline and the hand's aim: nothing further from a click can bear on it."""
_BETWEEN = 0.3
"""A click is between two rejections if it is at least this share of their separation from each."""
_LONGEST_SNAP = 4.0
"""In pixels: the furthest that a mark on a missed source moves to the centre of its light."""


def mark(
    project: Project,
    image: ImageReference,
    x_image: float,
    y_image: float,
    verdict: str = "source",
    class_name: str | None = None,
) -> None:
    """Label one place.

    Parameters
    ----------
    project : Project
        The project.
    image : str or Path
        The image's name or path.
    x_image, y_image : float
        The position in pixels, counted from 1 as in a catalogue.
    verdict : {"source", "reject", "unsure"}
        What is there.
    class_name : str, optional
        The source's class. A name that the project does not have yet adds that class.
    """
    found = project.find_image(image)
    x, y = float(x_image) - 1, float(y_image) - 1
    store(project, found, Label(found.id, x, y, Verdict.parse(verdict), class_name=class_name))


def mark_area(project: Project, image: ImageReference, corners: ArrayLike, kind: str = "reviewed") -> None:
    """Mark a polygon.

    Parameters
    ----------
    project : Project
        The project.
    image : str or Path
        The image's name or path.
    corners : array of shape (corners, 2)
        The polygon's (x, y) corners in pixels, counted from 1.
    kind : {"reviewed", "ignored"}
        In a reviewed area, the detections become marked sources and all else is sky. An ignored area is left out of
        training, the queue and exports.
    """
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
    inside the outline too. A mark on nothing goes to the centre of the light, and a mark between two rejections stays
    where it is. `slack` is how far the hand may miss, in pixels.
    """
    place = np.array([x, y])
    nearby = project.labels.on(image.id, Square.round(x, y, slack + _NEAR))
    if verdict is not Verdict.SOURCE or not _is_between(place, nearby):
        if (
            target := _clicked(project, image, place, verdict, [Ellipses.circles(nearby.points, 0.1), *shown], slack)
        ) is not None:
            place = target
        elif pixels is not None and verdict is Verdict.SOURCE:
            place = nearby_centre(pixels, place, min(slack + 1, _LONGEST_SNAP))
    store(project, image, label := Label(image.id, float(place[0]), float(place[1]), verdict, (float(x), float(y))))
    return label


def _is_between(place: Floats, nearby: ImageLabels) -> bool:
    """Return whether the two labels nearest to a place are rejections on either side of it."""
    offsets = nearby.points - place
    nearest = np.argsort(np.hypot(*offsets.T))[:2]
    if len(nearest) < 2 or (nearby.verdicts[nearest] != Verdict.REJECT).any():
        return False
    first, second = offsets[nearest]
    return bool(first @ second < 0 and np.hypot(*first) >= _BETWEEN * np.hypot(*(first - second)))


def _clicked(
    project: Project, image: ProjectImage, place: Floats, verdict: Verdict, kinds: list[Ellipses], slack: float
) -> Floats | None:
    """Return the position for the label of the ellipse that a click has hit, or None if it has hit none."""
    for ellipses in kinds:
        away = np.maximum(abs(ellipses.x - place[0]), abs(ellipses.y - place[1]))
        ellipses = ellipses[away < DRAWN_SIGMAS * ellipses.a + slack + _NEAR]
        target = ellipses.grown(DRAWN_SIGMAS) if verdict is Verdict.REJECT else claim(ellipses)
        hits = points_inside(target.grown(1, slack), place[None])[0]
        if len(hits):
            clicked = ellipses[[hits[np.hypot(*(ellipses.centres[hits] - place).T).argmin()]]]
            # If this source has a label already, that label is changed, so that two do not contradict each other.
            labelled = project.labels.on(image.id, Square.round(clicked.x[0], clicked.y[0], claim(clicked).a[0])).points
            own = labelled[pair_up(claim(clicked), labelled) == 0]
            own = own[_is_nearest(clicked, ellipses, own)]
            return np.asarray(own[0] if len(own) else clicked.centres[0])
    return None


def _is_nearest(one: Ellipses, among: Ellipses, points: Floats) -> Mask:
    distances = np.linalg.norm(points[:, None] - among.centres, axis=2)
    return np.linalg.norm(points - one.centres, axis=1) <= distances.min(axis=1)


def store(project: Project, image: ProjectImage, label: Label) -> None:
    """Store one label, once its position is known to lie on the image."""
    image.check_position(label.x, label.y)
    what = label.class_name or label.verdict
    project.labels.add([label], f"{what} at {label.x + 1:.1f}, {label.y + 1:.1f} on {image.file_name}")


def label_sources(
    project: Project, image: ProjectImage, sources: Ellipses, verdict: Verdict, class_name: str | None = None
) -> int:
    """Give a verdict, and perhaps a class, to exactly these sources, and return how many labels changed."""
    positions = label_positions(project, image, sources).tolist()
    new = [Label(image.id, x, y, verdict, class_name=class_name) for x, y in positions]
    return project.labels.add(new, f"{class_name or verdict} for {counted(len(new), 'source')} on {image.file_name}")


def label_positions(project: Project, image: ProjectImage, sources: Ellipses) -> Floats:
    """Return where each source's label belongs: in the place of the label that it has, or else at its centre."""
    positions = sources.centres
    if not len(sources):
        return positions
    margin = claim(sources).a.max() + _NEAR
    around = Square(*(float(each) for axis in positions.T for each in (axis.min() - margin, axis.max() + margin)))
    labels = project.labels.on(image.id, around)
    if len(labels.ids):
        # The other detections take part, so that the label of a close neighbour is not taken for a source's own.
        found = Analysis(project, image).stored_detections()
        others = found.accepted[around.holds(found.accepted)] if found else Ellipses.empty()
        others = others[~inside_any(Ellipses.circles(positions, SAME_PLACE), others.centres)]
        rows = labels_of(Ellipses.join([sources, others]), labels)[: len(sources)]
        positions[rows >= 0] = labels.points[rows[rows >= 0]]
    return positions


def reshape(project: Project, image: ProjectImage, source: Ellipses, ellipse: Ellipses) -> None:
    """Mark a source with an ellipse of the user's own, in place of the label that it had. It keeps its class."""
    labels = project.labels.on(image.id)
    own = pair_up(claim(source), labels.points) == 0
    (x, y, a, b, theta) = ellipse.columns[:, 0].tolist()
    image.check_position(x, y)
    class_name = "".join(labels.class_names[own]) or None
    label = Label(image.id, x, y, Verdict.SOURCE, shape=image.checked_shape(a, b, theta), class_name=class_name)
    project.labels.add([label], f"ellipse at {x + 1:.1f}, {y + 1:.1f} on {image.file_name}", replacing=labels.ids[own])


def label_all(project: Project, image: ProjectImage, outline: Floats, verdict: Verdict, shown: Ellipses) -> int:
    """Give one verdict to every ellipse and every earlier label inside an outline, and return how many changed."""
    labels = project.labels.on(image.id)
    places = np.concatenate([labels.points, _unlabelled(labels, shown)])
    new = [Label(image.id, x, y, verdict) for x, y in places[inside_polygon(outline, places)].tolist()]
    return project.labels.add(new, f"{verdict} for {counted(len(new), 'place')} on {image.file_name}")


def add_area(project: Project, image: ProjectImage, kind: AreaKind, outline: Floats, detected: Ellipses) -> int:
    """Store an area. The unlabelled detections in a reviewed area become marks, and their number is returned."""
    places = _unlabelled(project.labels.on(image.id), detected) if kind is AreaKind.REVIEWED else np.empty((0, 2))
    new = [Label(image.id, x, y, Verdict.SOURCE) for x, y in places[inside_polygon(outline, places)].tolist()]
    project.labels.add(new, f"{kind} area on {image.file_name}", [Area(image.id, kind, outline)])
    return len(new)


def erase(project: Project, image: ProjectImage, outline: Floats) -> int:
    """Take away the labels, and the whole areas, that lie inside an outline, and return how many there were."""
    labels = project.labels.on(image.id)
    areas = [area.id for area in labels.areas if inside_polygon(outline, area.outline).all()]
    return project.labels.erase(
        labels.ids[inside_polygon(outline, labels.points)], areas, f"erasing on {image.file_name}"
    )


def _unlabelled(labels: ImageLabels, ellipses: Ellipses) -> Floats:
    return ellipses.centres[labels_of(ellipses, labels) < 0]


def copy_labels(project: Project, image: ProjectImage, labels: ImageLabels) -> None:
    """Give an image the labels that it has in another project."""
    areas = [Area(image.id, area.kind, area.outline) for area in labels.areas]
    project.labels.add(labels.as_labels(image.id), f"earlier labels on {image.file_name}", areas)
