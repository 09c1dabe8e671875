"""The two text formats of LAMOST-DET's labels. Both count from 0, along the rows as the image file stores them."""

from pathlib import Path

import numpy as np

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses

_DOTA_HEADINGS = ("imagesource:", "gsd:", "#")


def read_annotations(path: Path) -> Ellipses:
    """Read a label file of rotated boxes (`x1 y1 ... x4 y4 class`), or of a count and ellipses (`x y a b theta`)."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise NovaError(f"{path}: this is not UTF-8 text.") from error
    numbered = [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]
    numbered = [(number, cells) for number, cells in numbered if not cells[0].startswith(_DOTA_HEADINGS)]
    if numbered and len(numbered[0][1]) == 1:
        (_, [count]), *numbered = numbered
        if not count.isdecimal() or int(count) != len(numbered):
            raise NovaError(f"{path}: the first line counts '{count}' sources, but {len(numbered)} lines follow.")
    rows = []
    for number, cells in numbered:
        try:
            rows.append(_ellipse(cells))
        except ValueError as error:
            raise NovaError(f"{path}, line {number}: {error}.") from error
    return Ellipses.of(*np.reshape(rows, (-1, 5)).T)


def _ellipse(cells: list[str]) -> list[float]:
    """Return the x, y, a, b and theta of one line."""
    if len(cells) == 5:
        values = [float(cell) for cell in cells]
    elif 8 <= len(cells) <= 10:
        corners = np.array([float(cell) for cell in cells[:8]]).view(complex)
        first, second, centre = corners[1] - corners[0], corners[2] - corners[1], corners.mean()
        values = [centre.real, centre.imag, abs(first) / 2, abs(second) / 2, float(np.angle(first))]
    else:
        raise ValueError(f"there are {len(cells)} values, and neither 'x y a b theta' nor four corners and a class")
    if not np.isfinite(values).all() or min(values[2:4]) <= 0:
        raise ValueError("this is no ellipse")
    if abs(values[4]) > 2 * np.pi:
        raise ValueError(f"the angle {values[4]:g} is not in radians")
    return values
