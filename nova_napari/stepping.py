"""Going from one image to another of the same sky, and blinking the two, without losing the place."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nova_engine.display.coordinates import mapping_by_wcs
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.io.frame import Frame
from nova_engine.jobs.images import MatchStars
from nova_engine.project.images import ProjectImage
from nova_napari.controller import Controller
from nova_napari.layers.stack import OTHER_FRAME
from nova_napari.layers.view import scale_of, transformed


def switch_to(controller: Controller, image: ProjectImage, then: Callable[[], object] = lambda: None) -> None:
    """Show another image, and call `then`. If the view is zoomed in on a place that the image holds, stay there."""
    view, earlier, earlier_frame = controller.canvas.view, controller.image, controller.frame
    centre, zoom, was_fitted, reach = view.centre, view.zoom, view.is_fitted, _reach(controller)

    def stay(frame: Frame, matrix: Floats | None) -> None:
        if matrix is not None and controller.frame is frame and view.is_fitted:
            x, y = transformed(matrix, centre)
            if Ellipses.of(x, y).on_frame(image.shape).all():
                view.look_at(x, y, zoom / scale_of(matrix))

    def shown() -> None:
        if earlier and earlier_frame and (frame := controller.frame) and not was_fitted:
            _relate(controller, (earlier, earlier_frame), (image, frame), centre, reach, partial(stay, frame))
        then()

    controller.show_image(image.id, shown)


def step(controller: Controller, by: int) -> None:
    if len(controller.images) > 1:
        switch_to(controller, neighbour(controller, by))


def neighbour(controller: Controller, by: int = 1) -> ProjectImage:
    return controller.images[(controller.place + by) % len(controller.images)]


def toggle_blink(controller: Controller) -> None:
    """Blink the image on show against the next one, lined up on the sky; or stop."""
    image, frame = controller.image, controller.frame
    if OTHER_FRAME in controller.canvas.blinking:
        controller.canvas.blink(())
        return
    if not image or not frame or len(controller.images) < 2:
        raise NovaError("Blinking needs two images. Open another one of the same sky.")
    other = neighbour(controller)

    def blink(other_frame: Frame, matrix: Floats | None) -> None:
        if matrix is None:
            raise NovaError(f"{other.name} does not show the same sky as {image.name}.")
        if controller.frame is frame:
            controller.picture.blink_with(other_frame, np.linalg.inv(matrix))

    def line_up(other_frame: Frame) -> None:
        centre, reach = controller.canvas.view.centre, _reach(controller)
        _relate(controller, (image, frame), (other, other_frame), centre, reach, partial(blink, other_frame))

    controller.read_image(other, line_up)


def _reach(controller: Controller) -> float:
    first, last = controller.canvas.view.pixels_within(1)
    return max(float(np.max(last - first)) / 2, 1)


def _relate(
    controller: Controller,
    source: tuple[ProjectImage, Frame],
    target: tuple[ProjectImage, Frame],
    centre: Floats,
    reach: float,
    then: Callable[[Floats | None], None],
) -> None:
    """Give `then` the affine matrix from one image to the other: by their WCS at once, or later by their stars."""
    if source[1].wcs is not None and target[1].wcs is not None:
        then(mapping_by_wcs(source[1], target[1], centre, reach))
    elif controller.project:
        controller.jobs.submit(MatchStars(controller.project, source[0].id, target[0].id), then)
