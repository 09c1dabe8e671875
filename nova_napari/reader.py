"""napari's way into a FITS file: File > Open, and drag and drop."""

from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtCore import QTimer

from nova_napari.dock import show_panel
from nova_napari.handover import LayerData, as_layer


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]]:
    """Every file that fits the manifest's patterns is taken, so that a bad one gets Nova's own message."""
    return read_layers


def read_layers(paths: str | list[str]) -> list[LayerData]:
    """One image layer for each file. Where there is a window, the panel opens and takes them over."""
    layers = [as_layer(Path(path)) for path in ([paths] if isinstance(paths, str) else paths)]
    if viewer := napari.current_viewer():
        QTimer.singleShot(0, lambda: show_panel(viewer))
    return layers
