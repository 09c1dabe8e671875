"""The sources of the image on show, for napari's console and for other plugins."""

from astropy.table import Table
from napari.layers import Points
from qtpy.QtCore import QEventLoop, QTimer

from nova_engine.errors import NovaError
from nova_napari.background import Background
from nova_napari.controller import Controller
from nova_napari.layers.markers import DETECTIONS
from nova_napari.layers.view import swap_axes
from nova_napari.measurements import Catalog

_POLL_MS = 50
_POINT_SIGMAS = 5.0
"""The diameter of a point, in sigmas of its source."""


def measured_table(controller: Controller) -> Table:
    """Return a copy of the catalogue of the image on show. The window goes on working while it is measured."""
    measurements, asked = controller.measurements, False
    while not (measurements.is_current and measurements.catalog):
        if not (controller.jobs.under_way() or Background.any_is_busy()):
            if asked or not controller.overlays.detections:
                raise NovaError("There is no catalogue. Open an image in the Nova panel, and let it find the sources.")
            measurements.request(at_once=True)
            asked = True
        loop = QEventLoop()
        QTimer.singleShot(_POLL_MS, loop.quit)
        loop.exec()
    return measurements.catalog.table.copy()


def add_points_layer(controller: Controller, catalog: Catalog) -> Points:
    """Add sources to the viewer as a Points layer of the user's own, with the catalogue's columns as its features."""
    layers, sources = controller.viewer.layers, catalog.sources
    points = Points(
        sources.centres[:, ::-1],
        name=f"{controller.image.name if controller.image else 'Nova'} sources",
        features=catalog.columns.copy(),
        size=_POINT_SIGMAS * sources.size,
        face_color="transparent",
        border_color=DETECTIONS.colour,
        affine=swap_axes(controller.canvas.view.to_world),
    )
    active = layers.selection.active
    layers.append(points)
    layers.selection.active = active  # On a Points layer, Nova's keys would edit the points.
    return points
