"""What every detector is: SLEM, a backbone, and a head that gives each place a confidence, centrality and ellipse."""

import torch
from torch import Tensor, nn

from nova_engine.geometry.ellipses import Floats
from nova_engine.network.architecture import Architecture
from nova_engine.network.hardware import fastest_precision


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, snr_image: Tensor) -> list[Tensor]:
        """Map S/N images (batch, height, width), NaN where blank, to (batch, channels, rows, columns) at each level.

        `encoding` defines the channels, in units of a level's cells. Under autocast they are in its precision.
        """
        raise NotImplementedError

    @torch.inference_mode()
    def infer(self, snr_image: Floats) -> list[Tensor]:
        """Return what `forward` does for an array, with no gradients and in the device's fastest precision."""
        with fastest_precision(self.device):
            return self(torch.from_numpy(snr_image).to(self.device))
