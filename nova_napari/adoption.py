"""Taking over the FITS images that napari opens, so that drag and drop, File > Open and samples join a project."""

from napari.components import ViewerModel
from napari.settings import get_settings
from qtpy.QtCore import QTimer

from nova_napari.controller import Controller
from nova_napari.handover import FRAME_KEY, PLUGIN, file_patterns


class Adoption:
    def __init__(self, viewer: ViewerModel, controller: Controller) -> None:
        self._viewer, self._controller = viewer, controller

    def attach(self) -> None:
        # napari's own reader claims FITS too, and would make every drop ask which to use. A saved choice is kept.
        plugins = get_settings().plugins
        ours = {spelling: PLUGIN for pattern in file_patterns() for spelling in (pattern, pattern.upper())}
        plugins.extension2reader = ours | plugins.extension2reader
        self._viewer.layers.events.inserted.connect(self._schedule)
        self._schedule()

    def detach(self) -> None:
        self._viewer.layers.events.inserted.disconnect(self._schedule)

    def _schedule(self) -> None:
        # napari is still adding a layer when it announces it, so the layer is replaced a moment later.
        QTimer.singleShot(0, self._adopt)

    def _adopt(self) -> None:
        for layer in [layer for layer in self._viewer.layers if FRAME_KEY in layer.metadata]:
            self._viewer.layers.remove(layer)
            self._controller.open_frame(layer.metadata[FRAME_KEY])
