"""A model: a network, with all that is needed to read its output."""

from dataclasses import dataclass, field
from typing import Any

from nova_engine.network.calibration import Calibration
from nova_engine.network.frozen import FrozenNetwork
from nova_engine.settings import Settings


class Scales(Settings):
    """The stars that a model detects well. A frame is magnified or binned until its stars are like these."""

    narrowest: float = 0.75
    """The smallest sigma of a star, in pixels. A narrower star is hard to tell from a hot pixel."""
    widest: float | None = 2.8
    """The largest sigma. The network sees too few wider stars at once. With None, a frame is never binned."""
    densest: float = 0.015
    """The most peaks to a pixel. Above it, neighbouring stars often share one peak of the network's output."""


@dataclass(frozen=True)
class Model:
    network: FrozenNetwork
    threshold: float = 0.5
    """The default cut on the score."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """The settings of each training that made it, oldest first."""
    calibration: Calibration | None = None
    pretrained: bool = True
    """Whether it descends from Nova's simulations, and so gives adaptive moments and knows every pixel scale.

    A model trained from random weights gives the kind of ellipse that it was taught, at the scale that it was taught.
    """
    scales: Scales | None = None
    """With None, every frame is searched at its own scale alone."""
    clumps: bool = False
    """Whether the clumps of a large galaxy are listed beside it. Each then has that galaxy as its `parent`."""
