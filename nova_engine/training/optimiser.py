"""The optimiser of both pretraining and retraining."""

from typing import Any

import torch
from torch import Tensor

from nova_engine.detector.network import Network


class Optimiser:
    """Muon on the backbone's kernels, where it learns fastest, and AdamW on the rest."""

    def __init__(self, network: Network, weight_decay: float) -> None:
        self.parameters = list(network.parameters())
        kernels = [parameter for parameter in network.backbone.parameters() if parameter.ndim == 2]
        rest = [parameter for parameter in self.parameters if all(parameter is not kernel for kernel in kernels)]
        self.parts = [
            torch.optim.Muon(kernels, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, weight_decay=0, betas=(0.9, 0.98), fused=True),
        ]

    def step(self, loss: Tensor, learning_rate: float) -> None:
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, 10.0)
        for part in self.parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()
            part.zero_grad()

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for part, saved in zip(self.parts, state, strict=True):
            part.load_state_dict(saved)


def schedule(step: int, steps: int) -> float:
    """The share of the peak learning rate: a short rise, a plateau, and a long linear fall."""
    return min((step + 1) / (0.02 * steps + 5), 1.0, (steps - step) / (0.7 * steps))
