"""Figures, drawn with no display."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nova_engine.atomic import replacing


@contextmanager
def figure(path: Path, panels: int = 1, width: float = 4.5, height: float = 3.4) -> Iterator[list[Any]]:
    """Give axes side by side, each of this size in inches, and save them as a PNG when the block ends."""
    from matplotlib.figure import Figure

    drawing = Figure((panels * width, height), dpi=110, layout="constrained")
    yield list(drawing.subplots(1, panels, squeeze=False)[0])
    with replacing(path) as scratch:
        drawing.savefig(scratch, format="png")
