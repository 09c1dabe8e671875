"""A frame as cells of about 64 px, and values of those cells as smooth maps."""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from nova_engine.background.arrays import HOST, Array, Arrays
from nova_engine.geometry.ellipses import Floats, Mask

MESH = 64


def cell_side(side: int, about: int = MESH) -> int:
    return -(-side // max(1, round(side / about)))


def cells_of(strip: Array, height: int, width: int, arrays: Arrays) -> Array:
    """Cut a strip into an array of (cells, height, width), row by row. The last cells are padded with NaN."""
    xp = arrays.xp
    rows = -(-strip.shape[0] // height)
    columns = -(-strip.shape[1] // width)
    if strip.shape != (shape := (rows * height, columns * width)):
        padded = xp.full(shape, np.nan, dtype=strip.dtype, device=strip.device)
        padded[: strip.shape[0], : strip.shape[1]] = strip
        strip = padded
    cells = xp.permute_dims(xp.reshape(strip, (rows, height, columns, width)), (0, 2, 1, 3))
    return xp.reshape(cells, (rows * columns, height, width))


def filled(mesh: Floats, measured: Mask) -> Floats:
    """Give each cell that was not measured the value of the nearest that was."""
    if measured.all():
        return mesh
    return mesh[tuple(ndimage.distance_transform_edt(~measured, return_distances=False, return_indices=True))]


def interpolated(mesh: Floats, shape: tuple[int, ...], part: tuple[slice, slice]) -> Floats:
    """Interpolate a mesh linearly onto a part of a frame of this shape."""
    rows, columns = map(linear_weights, shape, mesh.shape, strict=True)
    return HOST.product(rows[part[0]], along_rows(mesh, columns[part[1]]))


def along_rows(mesh: Floats, weights: Floats) -> Floats:
    """Interpolate each row of cells onto the pixels that these weights describe."""
    return np.ascontiguousarray(HOST.product(weights, mesh.T).T)


@lru_cache(8)
def linear_weights(side: int, cells: int) -> Floats:
    """Return weights of shape (pixels, cells) that join the cells' centres by lines, and are level beyond them."""
    place = _places(side, cells).clip(0, cells - 1)
    return (1 - abs(place[:, None] - np.arange(cells))).clip(0).astype(np.float32)


@lru_cache(8)
def spline_weights(side: int, cells: int) -> Floats:
    """Return the weights (pixels, cells) of a natural cubic spline, which follows a gradient past the last centre."""
    from scipy.interpolate import CubicSpline

    if cells == 1:
        return np.ones((side, 1), np.float32)
    weights = CubicSpline(range(cells), np.eye(cells), bc_type="natural")(_places(side, cells))
    return np.where(abs(weights) > 1e-5, weights, 0).astype(np.float32)


def _places(side: int, cells: int) -> Floats:
    return (np.arange(side) + 0.5) / -(-side // cells) - 0.5
