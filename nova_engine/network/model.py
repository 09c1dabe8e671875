"""A model: a network, with all that is needed to read its output."""

from dataclasses import dataclass, field
from typing import Any

from nova_engine.errors import needs_extra
from nova_engine.network.base import Architecture, Network
from nova_engine.network.calibration import Calibration
from nova_engine.network.compact import Compact


@dataclass(frozen=True)
class Model:
    network: Network
    threshold: float = 0.5
    """The default cut on the score."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """The settings of each training that made it, oldest first."""
    calibration: Calibration | None = None
    pretrained: bool = True
    """Whether it descends from Nova's simulations, and so gives adaptive moments and knows every pixel scale.

    A model trained from random weights gives the kind of ellipse that it was taught, at the scale that it was taught.
    """
    halves: bool = False
    """Whether a frame of wide stars is searched at half its scale. An odd PSF is learned at the frame's own."""


def build_network(architecture: Architecture, imagenet: bool = False) -> Network:
    if architecture.backbone == "compact":
        return Compact(architecture)
    with needs_extra("paper", "The ResNet-50 configuration"):
        from nova_engine.network.fcos import Fcos
    network = Fcos(architecture)
    if imagenet:
        network.start_from_imagenet()
    return network
