"""From the network's dense output to ellipses."""

import torch
from torch import Tensor
from torch.nn import functional

from nova_engine.detector.encoding import CENTRALITY, CONFIDENCE, GEOMETRY, cores, decode
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.matching import strongest


def dense_proposals(output: Tensor, floor: float) -> Ellipses:
    """The ellipse of every pixel whose confidence is above `floor`. `output` is (channels, height, width)."""
    return _at_pixels(output, output[CONFIDENCE].sigmoid() > floor)[0]


def detections(output: Tensor, floor: float) -> Ellipses:
    """One ellipse for each source: the proposal at the peak of confidence times centrality."""
    confidence = output[CONFIDENCE].sigmoid()
    strength = confidence * output[CENTRALITY].sigmoid()
    padded = functional.pad(strength, (1, 1, 1, 1))
    rows = torch.maximum(torch.maximum(padded[:-2], padded[2:]), padded[1:-1])
    peaks = (strength >= torch.maximum(torch.maximum(rows[:, :-2], rows[:, 2:]), rows[:, 1:-1])) & (confidence > floor)
    found, strengths = _at_pixels(output, peaks)
    return found[strongest(cores(found), strengths)]


def _at_pixels(output: Tensor, chosen: Tensor) -> tuple[Ellipses, Floats]:
    y, x = chosen.nonzero(as_tuple=True)
    values = output[:, y, x].cpu().double()
    confidence, centrality = values[CONFIDENCE].sigmoid().numpy(), values[CENTRALITY].sigmoid().numpy()
    return decode(values[GEOMETRY].numpy(), x.cpu().numpy(), y.cpu().numpy(), confidence), confidence * centrality
