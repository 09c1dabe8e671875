"""A FITS image as a napari layer that the panel can take over."""

from pathlib import Path
from typing import Any

from npe2 import PluginManager

from nova_engine.display.quadrants import Quadrant
from nova_engine.io.files import read_frame
from nova_napari.layers.display import Display

PLUGIN = "napari-nova"
FRAME_KEY = "nova_frame"
"""Where the layer's metadata holds its frame."""

LayerData = tuple[Any, dict[str, Any], str]


def file_patterns() -> list[str]:
    [reader] = PluginManager.instance().get_manifest(PLUGIN).contributions.readers or []
    return list(reader.filename_patterns)


def as_layer(path: Path) -> LayerData:
    frame = read_frame(path)
    settings = {"name": path.name, "rgb": False, "metadata": {FRAME_KEY: frame}}
    data, style = Display().layer_data(frame, Quadrant.WHOLE)
    return data, settings | style, "image"
