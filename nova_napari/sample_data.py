"""The entries of File > Open Sample, which open the panel as well."""

from pathlib import Path

import napari
from qtpy.QtCore import QTimer

from nova_napari.dock import show_panel
from nova_napari.reader import LayerData, read_layers
from nova_napari.samples import hubble_file, simulated_file


def _with_panel(path: Path) -> list[LayerData]:
    if viewer := napari.current_viewer():
        QTimer.singleShot(0, lambda: show_panel(viewer))
    return read_layers(str(path))


def hubble_deep_field() -> list[LayerData]:
    return _with_panel(hubble_file())


def survey() -> list[LayerData]:
    return _with_panel(simulated_file("survey"))


def crowded() -> list[LayerData]:
    return _with_panel(simulated_file("crowded"))


def nebula() -> list[LayerData]:
    return _with_panel(simulated_file("nebula"))
