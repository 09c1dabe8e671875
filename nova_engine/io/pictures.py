"""PNG, JPEG and TIFF files as frames. A picture's first row is its top, and a frame's is its bottom."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nova_engine.io.colours import COLOURS, averaged_frame
from nova_engine.io.frame import Frame, as_floats, check_plane, check_size
from nova_engine.io.hdus import reading
from nova_engine.io.raw import with_raw_frame_prepared

TIFF_SUFFIXES = ".tif", ".tiff"
_SUFFIXES = ".png", ".jpg", ".jpeg", *TIFF_SUFFIXES
_MOST_CHANNELS = COLOURS + 1
_PNG_DEPTH_BYTE = 24


def is_picture(path: Path) -> bool:
    """Tell by its suffix whether a file is a picture."""
    return path.suffix.lower() in _SUFFIXES


def read_picture(path: Path, plane: int | None = None) -> Frame:
    """Read a picture with all its bits. Colours are averaged, and what is wholly transparent is blank.

    Parameters
    ----------
    path
        The file.
    plane
        A page of a TIFF, counted from 0.
    """
    with reading(path, "a picture"):
        values, planes = _read_tiff(path, plane) if path.suffix.lower() in TIFF_SUFFIXES else (_read_other(path), 1)
    check_plane(path, plane or 0, planes)
    channels = np.moveaxis(np.atleast_3d(values[::-1]), -1, 0)
    if len(channels) >= COLOURS:
        frame = averaged_frame(path, list(map(as_floats, channels[:COLOURS])))
    else:
        frame = Frame(path, 0, as_floats(channels[0]))
    if len(channels) % 2 == 0:
        frame = replace(frame, pixels=np.where(channels[-1] == 0, np.nan, frame.pixels))
    unchosen = planes > 1 and plane is None and not frame.averaged
    notices = (f"{path.name} has {planes} planes; the first is used.",) if unchosen else ()
    return with_raw_frame_prepared(replace(frame, notices=notices, plane=plane or 0, planes=planes))


def _read_other(path: Path) -> NDArray[Any]:
    """Read a PNG or a JPEG as (rows, columns) or (rows, columns, channels)."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # Nova has a limit of its own, with a plainer message.
    with Image.open(path) as picture:
        check_size(path, picture.height, picture.width)
        if picture.format == "PNG" and (content := path.read_bytes())[_PNG_DEPTH_BYTE] == 16:
            import imagecodecs

            return imagecodecs.png_decode(content)  # Pillow keeps only 8 bits of each colour.
        if picture.mode in ("P", "CMYK"):
            return np.asarray(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
        return np.asarray(picture)


def _read_tiff(path: Path, plane: int | None) -> tuple[NDArray[Any], int]:
    """Read one page of a TIFF in the same form, and count the pages."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        shape, axes = series.shape, series.axes
        has_channels = len(shape) > 2 and shape[-1] <= _MOST_CHANNELS
        page_shape = shape[-3:] if has_channels else shape[-2:]
        check_size(path, *page_shape[:2])
        if axes == "SYX" and shape[0] <= _MOST_CHANNELS and plane is None:  # The colours are stored one after another.
            return np.moveaxis(series.asarray(), 0, -1), shape[0]
        planes = math.prod(shape) // math.prod(page_shape)
        check_plane(path, plane or 0, planes)
        if len(series.pages) == planes:
            return series.asarray(key=plane or 0).reshape(page_shape), planes
        return series.asarray().reshape(planes, *page_shape)[plane or 0], planes
