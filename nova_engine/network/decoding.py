"""From the network's dense output to ellipses. A map is one image's (channels, rows, columns) at one level."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nova_engine.geometry.ellipses import Floats
from nova_engine.geometry.matching import strongest
from nova_engine.network.base import Level
from nova_engine.network.encoding import CENTRALITY, CONFIDENCE, GEOMETRY, cores, decode
from nova_engine.sources import Sources


def dense_proposals(maps: Sequence[Tensor], levels: Sequence[Level], floor: float) -> Sources:
    """Return the ellipse of every cell whose confidence is above `floor`."""
    return Sources.join(
        _at_cells(output, level, output[CONFIDENCE].float().sigmoid() > floor)[0]
        for output, level in zip(maps, levels, strict=True)
    )


def detections(maps: Sequence[Tensor], levels: Sequence[Level], floor: float) -> Sources:
    """Return one ellipse for each source, which is the proposal at the peak of confidence times centrality."""
    parts = [_at_cells(output, level, _peaks(output, level, floor)) for output, level in zip(maps, levels, strict=True)]
    found = Sources.join(ellipses for ellipses, _ in parts)
    return found[strongest(cores(found), np.concatenate([strength for _, strength in parts]))]


def _peaks(output: Tensor, level: Level, floor: float) -> Tensor:
    confidence = output[CONFIDENCE].float().sigmoid()
    if level.stride > 1:  # Neighbouring cells may well hold two sources.
        return confidence > floor
    strength = output[CENTRALITY].float().sigmoid().mul_(confidence)
    padded = functional.pad(strength, (1, 1, 1, 1))
    rows = torch.maximum(torch.maximum(padded[:-2], padded[2:]), padded[1:-1])
    return (strength >= torch.maximum(torch.maximum(rows[:, :-2], rows[:, 2:]), rows[:, 1:-1])) & (confidence > floor)


def _at_cells(output: Tensor, level: Level, chosen: Tensor) -> tuple[Sources, Floats]:
    y, x = chosen.nonzero(as_tuple=True)
    values = output[:, y, x].cpu().double()
    confidence = values[CONFIDENCE].sigmoid().numpy()
    centrality = values[CENTRALITY].sigmoid().numpy()
    found = Sources.at(
        decode(values[GEOMETRY].numpy(), x.cpu().numpy(), y.cpu().numpy(), level.stride), confidence=confidence
    )
    return found, confidence * centrality
