"""A trained network, as detection runs it. torch is imported only where it is needed, since that takes seconds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from nova_engine.background.arrays import Array
from nova_engine.errors import needs_extra
from nova_engine.geometry.ellipses import Floats
from nova_engine.network.architecture import Architecture
from nova_engine.network.graph import EXPORTED, Graph

if TYPE_CHECKING:
    from nova_engine.network.base import Network


@dataclass(frozen=True, eq=False)
class FrozenNetwork:
    """A network's weights, and the name of the device that it runs on."""

    architecture: Architecture
    weights: dict[str, Floats] = field(repr=False)
    device: str = "cpu"

    @classmethod
    def of(cls, network: Network) -> Self:
        """Copy the present weights of a torch network."""
        weights = {name: values.cpu().float().numpy().copy() for name, values in network.state_dict().items()}
        return cls(network.architecture, weights, str(network.device))

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the weights alone. Another process loads them into a runtime of its own."""
        return type(self), (self.architecture, self.weights, self.device)

    @property
    def uses_torch(self) -> bool:
        """Whether torch runs it. If not, ONNX Runtime does."""
        return self.device != "cpu" or self.architecture != EXPORTED

    def trainable(self) -> Network:
        """Return a new torch network with these weights, on the device."""
        import torch

        with torch.random.fork_rng(devices=[]):
            network = build_network(self.architecture)
        network.load_state_dict({name: torch.tensor(values) for name, values in self.weights.items()})
        return network.to(self.device)

    @cached_property
    def forward(self) -> Callable[[Floats], list[Array]]:
        """The function from a batch of S/N images to the output maps, which stay on the device."""
        return self.trainable().infer if self.uses_torch else Graph(self.weights)

    def maps(self, snr_image: Floats) -> list[Array]:
        """Return the (channels, rows, columns) of each level, for one S/N image of any shape."""
        padding = [(0, -side % self.architecture.multiple) for side in snr_image.shape]
        padded = np.pad(snr_image.astype(np.float32, copy=False), padding, constant_values=np.nan)
        return [output[0] for output in self.forward(padded[None])]


def build_network(architecture: Architecture, imagenet: bool = False) -> Network:
    """Return a torch network with random weights, or for ResNet-50 with those of `imagenet`."""
    if architecture.backbone == "compact":
        from nova_engine.network.compact import Compact

        return Compact(architecture)
    with needs_extra("paper", "The ResNet-50 configuration"):
        from nova_engine.network.fcos import Fcos
    network = Fcos(architecture)
    if imagenet:
        network.start_from_imagenet()
    return network
