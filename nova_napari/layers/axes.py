"""The one place where Nova's (x, y) meets napari's (row, column)."""

from collections.abc import Sequence

import numpy as np
from napari.components import ViewerModel

from nova_engine.geometry.ellipses import Floats, Integers


def to_xy(position: Sequence[float]) -> tuple[float, float]:
    return float(position[-1]), float(position[-2])


def to_vectors(segments: Floats) -> Floats:
    """From (segments, both ends, xy) to napari's (vectors, start and direction, row and column)."""
    return np.stack([segments[:, 0], segments[:, 1] - segments[:, 0]], axis=1)[..., ::-1]


def to_translate(part: tuple[slice, slice]) -> tuple[int, int]:
    """Where a cut of the frame goes, so that canvas positions stay full-frame positions."""
    return part[0].start, part[1].start


def placement(corner: Integers, step: int) -> dict[str, tuple[float, float]]:
    """Of an image whose pixels each cover `step` of the frame's, from the (x, y) of a corner pixel."""
    return {"translate": (corner[1] + (step - 1) / 2, corner[0] + (step - 1) / 2), "scale": (step, step)}


def look_at(viewer: ViewerModel, x: float, y: float, zoom: float) -> None:
    viewer.scene.camera.center, viewer.scene.camera.zoom = (0, y, x), zoom


def origin_at_lower_left(viewer: ViewerModel) -> None:
    viewer.scene.camera.orientation2d = ("up", "right")


def fit_view(viewer: ViewerModel, part: tuple[slice, slice]) -> None:
    camera = viewer.scene.camera
    rows, columns = part
    camera.center = (0, (rows.start + rows.stop - 1) / 2, (columns.start + columns.stop - 1) / 2)
    camera.zoom = 0.97 * min(np.divide(viewer.canvas.size, [max(axis.stop - axis.start, 1) for axis in part]))


def visible_area(viewer: ViewerModel) -> tuple[Floats, Floats]:
    """The (x, y) of the canvas's centre, and its half-size in image pixels."""
    camera = viewer.scene.camera
    return np.array(to_xy(camera.center)), np.array(to_xy(viewer.canvas.size)) / (2 * camera.zoom)
