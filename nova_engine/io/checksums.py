"""Recognising an image by the checksum that a project has stored for it, in this release or an earlier one."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nova_engine.io.files import read_frame
from nova_engine.io.fits_file import open_fits
from nova_engine.io.frame import Frame
from nova_engine.io.hdus import reading
from nova_engine.io.pictures import TIFF_SUFFIXES, is_picture


def read_unchanged(path: Path, hdu: int, plane: int, checksum: str) -> Frame | None:
    """Read a project's image, if its pixels are those that the checksum was made of.

    Parameters
    ----------
    path, hdu
        Where the image is.
    plane
        Its plane, counted from 0. For a colour cube, 0 stands for the mean of the colours or for the first alone.
    checksum
        The stored checksum, from any release.

    Returns
    -------
    Frame or None
        None if the pixels have changed.
    """
    frame = read_frame(path, hdu, plane or None)
    if frame.checksum == checksum:
        return frame
    if frame.averaged and frame.planes > 1:
        frame = read_frame(path, hdu, plane)
    return frame if frame.checksum == checksum or checksum in former_checksums(frame) else None


def former_checksums(frame: Frame) -> set[str]:
    """Work out the checksums that projects of formats 1 and 2 may hold for a frame, by reading its file again.

    Those are of the bytes of one plane, in single or double precision by the type that the file then had.
    """
    if not frame.path.name:
        return set()
    if is_picture(frame.path):
        values = _former_picture(frame.path, frame.plane)
    else:
        with open_fits(frame.path) as file:
            values = file.values(frame.hdu, frame.plane)
    with np.errstate(over="ignore"):
        return {hashlib.sha256(values.astype(kind, order="C").data).hexdigest() for kind in (np.float32, np.float64)}


def _former_picture(path: Path, plane: int) -> NDArray[Any]:
    """Read a picture as releases up to 0.2.1 did, with only 8 bits of each colour of a PNG."""
    import imageio.v3 as iio

    with reading(path, "a picture"):
        values = iio.imread(path, index=0, plugin="tifffile" if path.suffix.lower() in TIFF_SUFFIXES else "pillow")
    if values.ndim > 2 and (channels := values.shape[-1]) <= 4:
        grey = values[..., : 3 if channels > 2 else 1].mean(-1, dtype=np.float32)
        values = np.where(values[..., -1] == 0, np.nan, grey) if channels % 2 == 0 else grey
    return values.reshape(-1, *values.shape[-2:])[plane][::-1]
