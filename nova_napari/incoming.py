"""Images that reach the panel through napari: dropped files, files from File > Open, and the user's own layers."""

from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QWidget

from nova_engine.errors import NovaError
from nova_engine.io.files import as_frames, read_frame
from nova_engine.io.frame import Frame
from nova_napari import workspace
from nova_napari.controller import Controller
from nova_napari.layers.stack import ROLE_KEY
from nova_napari.loading import Request
from nova_napari.reader import FRAME_KEY, file_patterns


class IncomingFiles(QObject):
    """While it is attached, FITS files that are dropped on the canvas or read by Nova's reader join the project."""

    def __init__(self, controller: Controller, parent: QObject) -> None:
        super().__init__(parent)
        self._controller, self._layers = controller, controller.viewer.layers
        self._drop_target: QWidget | None = None

    def attach(self) -> None:
        # napari's own reader claims FITS too, so napari would ask which to use at every drop.
        target: QWidget | None = self._controller.canvas.stack.screen
        while target and not target.acceptDrops():
            target = target.parentWidget()
        if target:
            target.installEventFilter(self)
        self._drop_target = target
        self._layers.events.inserted.connect(self._schedule)
        self._schedule()

    def detach(self) -> None:
        if self._drop_target:
            self._drop_target.removeEventFilter(self)
        self._drop_target = None
        self._layers.events.inserted.disconnect(self._schedule)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:  # noqa: N802
        if not isinstance(event, QDropEvent) or event.type() != QEvent.Type.Drop or not (data := event.mimeData()):
            return False
        paths = [Path(url.toLocalFile()) for url in data.urls()]
        if not paths or not all(any(fnmatch(path.name.lower(), glob) for glob in file_patterns()) for path in paths):
            return False
        event.acceptProposedAction()
        self._controller.open_files(paths)
        return True

    def _schedule(self) -> None:
        # napari is still adding a layer when it announces it, so the layer is replaced a moment later.
        QTimer.singleShot(0, self._open_read_layers)

    def _open_read_layers(self) -> None:
        for layer in [layer for layer in self._layers if FRAME_KEY in layer.metadata]:
            self._controller.canvas.stack.discard(layer)
            self._open(layer.metadata[FRAME_KEY])

    def _open(self, frame: Frame) -> None:
        """Pass a frame that napari has read to the loader, which works out its checksum in the background."""
        self._controller.loader.load(Request(frame.path.name, lambda: frame, self._controller.open_frame))


def users_images(controller: Controller) -> list[Image]:
    return [layer for layer in controller.viewer.layers if isinstance(layer, Image) and ROLE_KEY not in layer.metadata]


def open_layer(controller: Controller, layer: Image) -> None:
    """Work on the plane on show of one of the user's Image layers, which stays as it is under Nova's own."""
    data = layer.data[0] if layer.multiscale else layer.data
    if layer.ndim < 2:
        raise NovaError(f"'{layer.name}' is not an image.")
    index = np.rint(layer.world_to_data(controller.viewer.dims.point)[:-2]).astype(int)
    plane = tuple(np.clip(index, 0, np.array(data.shape[: len(index)]) - 1).astype(int))
    # The layer's own place in napari's world, from where three of its pixels lie.
    origin, along_x, along_y = (np.array(layer.data_to_world((*plane, y, x)))[:-3:-1] for x, y in np.eye(3, 2, -1))
    placement = np.vstack([np.column_stack([along_x - origin, along_y - origin, origin]), [0, 0, 1]])
    name, is_rgb = layer.name, layer.rgb

    def read() -> Frame:
        pixels = np.asanyarray(data[plane])
        [frame] = as_frames(pixels[..., :3].mean(axis=-1) if is_rgb else pixels)
        return read_frame(workspace.saved_copy(frame, name))

    controller.loader.load(Request(name, read, partial(controller.open_frame, placement=placement)))
