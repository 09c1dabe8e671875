"""Testing the detections of a very large frame one block at a time, so that no residual is as large as the frame."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nova_engine.exposure import Exposure
from nova_engine.geometry.tiles import tiles
from nova_engine.sources import NO_ID, Sources

LARGEST_BLOCK, MARGIN = 5000, 128
"""In pixels. The first is more than the side of most CCDs, whose frames are therefore tested whole."""
_SEEN_SIGMAS = 5.0
"""A source outside a block is fitted with it if it is this close, since its light reaches in."""


def in_blocks(work: Callable[[Exposure, Sources], Sources], exposure: Exposure, proposed: Sources) -> Sources:
    """Do some work on each block of a frame, and join what it returns for the block's own part.

    `work` returns the sources that it is given, in their order, followed by any that it adds.
    """
    shape = height, width = exposure.pixels.shape
    if max(shape) <= LARGEST_BLOCK:
        return work(exposure, proposed)
    side = math.ceil(max(shape) / math.ceil(max(shape) / LARGEST_BLOCK))
    # A source belongs where it was proposed, so that one which the fit moves over a border is still listed once.
    homes = replace(proposed, x=proposed.x.clip(0, width - 1), y=proposed.y.clip(0, height - 1))
    parts = []
    for block in tiles(shape, side, MARGIN):
        rows = np.flatnonzero(block.holds(homes, MARGIN + _SEEN_SIGMAS * homes.a))
        cutout = exposure.cutout(block.part, exposure.psf.on_part(block.part, shape))
        found = work(cutout, block.local(proposed[rows]))
        added = block.own(found[len(rows) :])
        parts.append(found[: len(rows)][block.holds(homes[rows])].shifted(*block.corner))
        parts.append(replace(added, id=np.full(len(added), NO_ID)))
    found = Sources.join(parts)
    is_new = found.id == NO_ID
    return replace(found, id=np.where(is_new, proposed.id.max(initial=0) + is_new.cumsum(), found.id))
