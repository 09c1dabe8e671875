"""PNG, JPEG and TIFF files as frames. A picture's first row is its top, and a frame's is its bottom."""

from pathlib import Path

import numpy as np

from nova_engine.errors import NovaError
from nova_engine.io.frame import LARGEST_FRAME, Frame, as_floats, check_size

_PLUGINS = {".png": "pillow", ".jpg": "pillow", ".jpeg": "pillow", ".tif": "tifffile", ".tiff": "tifffile"}


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in _PLUGINS


def read_picture(path: Path, plane: int | None = None) -> Frame:
    """Colours are averaged, and what is wholly transparent is blank. The pages of a TIFF are a cube's planes."""
    import imageio.v3 as iio
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = LARGEST_FRAME
    try:
        with iio.imopen(path, "r", plugin=_PLUGINS[path.suffix.lower()]) as file:  # type: ignore[call-overload]
            check_size(path, *file.properties(index=0).shape[:2])
            values = file.read(index=0)
    except (OSError, ValueError, SyntaxError, IndexError) as error:
        raise NovaError(f"{path}: cannot be read as a picture: {error.__cause__ or error}") from error
    if values.ndim > 2 and (channels := values.shape[-1]) <= 4:
        grey = values[..., : 3 if channels > 2 else 1].mean(-1, dtype=np.float32)
        values = np.where(values[..., -1] == 0, np.nan, grey) if channels % 2 == 0 else grey
    pages = values.reshape(-1, *values.shape[-2:])
    if not 0 <= (plane or 0) < len(pages):
        raise NovaError(f"{path}: there is no plane {(plane or 0) + 1}, but only {len(pages)}.")
    notices = (f"{path.name} has {len(pages)} planes; the first is used.",) * (len(pages) > 1 and plane is None)
    return Frame(path, 0, as_floats(pages[plane or 0][::-1]), notices=notices, plane=plane or 0, planes=len(pages))
