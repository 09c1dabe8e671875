"""napari's reader of FITS images. It only reads; a panel that is open then works on the layer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from npe2 import PluginManager

from nova_engine.display.quadrants import Quadrant
from nova_engine.io.files import read_frame
from nova_napari.layers.display import Display

FRAME_KEY = "nova_frame"
"""The key under which a layer's metadata holds its frame, with the header and the WCS."""

LayerData = tuple[Any, dict[str, Any], str]


def file_patterns() -> list[str]:
    [reader] = PluginManager.instance().get_manifest("napari-nova").contributions.readers or []
    return list(reader.filename_patterns)


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]]:
    """Accept every file that fits the manifest's patterns, so that a bad one gets Nova's own message."""
    return read_layers


def read_layers(paths: str | list[str]) -> list[LayerData]:
    """Return one image layer for each file, with zscale limits."""
    layers = []
    for path in map(Path, [paths] if isinstance(paths, str) else paths):
        frame = read_frame(path)
        rendering = Display().render(frame, Quadrant.WHOLE, frame.pixels)
        settings = {"name": path.name, "rgb": False, "metadata": {FRAME_KEY: frame}} | rendering.style
        layers.append((rendering.data, settings, "image"))
    return layers
