"""From the network's dense output to ellipses. A map is one image's (channels, rows, columns) at one level.

Maps may be arrays or tensors. Only the few cells that are confident enough leave the device.
"""

from collections.abc import Sequence

import numpy as np
from array_api_compat import array_namespace, to_device
from scipy import special

from nova_engine.background.arrays import Array
from nova_engine.geometry.ellipses import Floats, Integers, Mask
from nova_engine.geometry.matching import strongest
from nova_engine.network.architecture import Level
from nova_engine.network.encoding import CENTRALITY, CONFIDENCE, GEOMETRY, cores, decode
from nova_engine.sources import Sources


def dense_proposals(maps: Sequence[Array], levels: Sequence[Level], floor: float) -> Sources:
    """Return the ellipse of every cell whose confidence is above `floor`."""
    return Sources.join(
        _proposals(*_cells_above(output, floor), level) for output, level in zip(maps, levels, strict=True)
    )


def detections(maps: Sequence[Array], levels: Sequence[Level], floor: float) -> Sources:
    """Return one ellipse for each source, which is the proposal at the peak of confidence times centrality."""
    parts, strengths = [], []
    for output, level in zip(maps, levels, strict=True):
        x, y, values = _cells_above(output, floor)
        strength = special.expit(values[[CONFIDENCE, CENTRALITY]].astype(float)).prod(0)
        # On a coarser level, neighbouring cells may well hold two sources.
        chosen = _is_peak(x, y, strength) if level.stride == 1 else slice(None)
        parts.append(_proposals(x[chosen], y[chosen], values[:, chosen], level))
        strengths.append(strength[chosen])
    found = Sources.join(parts)
    return found[strongest(cores(found), np.concatenate(strengths))]


def _cells_above(output: Array, floor: float) -> tuple[Integers, Integers, Floats]:
    """Return the x, the y and the channels of the cells whose confidence is above `floor`."""
    xp, width = array_namespace(output), output.shape[-1]
    flat = xp.reshape(output, (len(output), -1))
    [cells] = xp.nonzero(flat[CONFIDENCE] > float(special.logit(floor)))
    cells, values = (np.asarray(to_device(each, "cpu")) for each in (cells, xp.astype(flat[:, cells], xp.float32)))
    return cells % width, cells // width, values


def _is_peak(x: Integers, y: Integers, strength: Floats) -> Mask:
    """Return which cells have no stronger one among the eight round them."""
    width = x.max(initial=0) + 3
    image, at = np.zeros((y.max(initial=0) + 3) * width), (y + 1) * width + x + 1
    image[at] = strength
    return np.all([strength >= image[at + dy * width + dx] for dy in (-1, 0, 1) for dx in (-1, 0, 1)], axis=0)


def _proposals(x: Integers, y: Integers, values: Floats, level: Level) -> Sources:
    confidence = special.expit(values[CONFIDENCE].astype(float))
    return Sources.at(decode(values[GEOMETRY], x, y, level.stride), confidence=confidence)
