"""The function that turns the evidence for a detection into the probability that it is real."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from nova_engine.geometry.ellipses import Floats
from nova_engine.settings import Settings

_ROWS_AT_ONCE = 4096
"""The hidden layers of this many detections stay in the processor's cache."""


class Layer(Settings):
    weights: tuple[tuple[float, ...], ...]
    """With a row for each input."""
    biases: tuple[float, ...]


class Calibration(Settings):
    """A small perceptron, with ReLU between its layers, whose output is added to the network's log odds."""

    inputs: tuple[str, ...]
    """The names of the measurements that it reads, which `detection.evidence` defines."""
    layers: tuple[Layer, ...]
    defers_to_network: bool = False
    """Whether a clear, isolated source scores no higher than its confidence. It is set where a user has taught the
    network to ignore sources that are real, which the calibration would otherwise list again."""

    @property
    def needs_fit(self) -> bool:
        """Whether it reads the evidence of the scene fit, and so can score sources that the fit adds or drops."""
        return "fitted" in self.inputs

    def probability(self, evidence: Mapping[str, Floats]) -> Floats:
        """Return the probability that each detection is real."""
        layers = [(np.array(each.weights, np.float32), np.array(each.biases, np.float32)) for each in self.layers]
        odds = np.array(evidence["odds"], np.float32)
        for rows in (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(odds), _ROWS_AT_ONCE)):
            values = np.array([evidence[name][rows] for name in self.inputs], np.float32).T
            for number, (weights, biases) in enumerate(layers):
                values = (values.clip(0) if number else values) @ weights + biases
            odds[rows] += values[:, 0]
        return special.expit(odds)
