"""The function that turns the evidence for a detection into the probability that it is real."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from nova_engine.geometry.ellipses import Floats
from nova_engine.settings import Settings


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
        values = np.column_stack([evidence[name] for name in self.inputs]).astype(np.float32)
        for number, layer in enumerate(self.layers):
            weights, biases = np.array(layer.weights, np.float32), np.array(layer.biases, np.float32)
            values = (values.clip(0) if number else values) @ weights + biases
        return special.expit(values[:, 0] + evidence["odds"])
