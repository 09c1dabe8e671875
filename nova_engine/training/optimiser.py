"""The optimiser of every kind of training, and its schedule."""

from typing import Any

import torch
from torch import Tensor

from nova_engine.network.base import Network
from nova_engine.training.config import OptimiserSettings


class Optimiser:
    """The paper's SGD; or Muon on the backbone's kernels, where it learns fastest, and AdamW on the rest."""

    def __init__(self, network: Network, settings: OptimiserSettings, steps: int) -> None:
        self.settings, self.steps = settings, steps
        named = dict(network.named_parameters())
        self.parameters, decay = list(named.values()), settings.weight_decay
        self.parts: list[torch.optim.Optimizer]
        if settings.kind == "sgd":
            self.parts = [torch.optim.SGD(self.parameters, momentum=0.9, weight_decay=decay)]
            return
        kernels = [named.pop(name) for name in list(named) if name.startswith("backbone.") and named[name].ndim == 2]
        self.parts = [torch.optim.AdamW(named.values(), weight_decay=0, betas=(0.9, 0.98), fused=True)]
        if kernels:
            self.parts.append(torch.optim.Muon(kernels, weight_decay=decay, adjust_lr_fn="match_rms_adamw"))

    def step(self, loss: Tensor, step: int) -> None:
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, 10.0)
        for part in self.parts:
            part.param_groups[0]["lr"] = self.learning_rate(step)
            part.step()
            part.zero_grad()

    def learning_rate(self, step: int) -> float:
        """A short rise and a plateau; then tenfold drops, or a long linear fall."""
        share = min((step + 1) / (0.02 * self.steps + 5), 1.0)
        if self.settings.drops:
            share *= 0.1 ** sum(step >= round(drop * self.steps) for drop in self.settings.drops)
        else:
            share = min(share, (self.steps - step) / (0.7 * self.steps))
        return self.settings.learning_rate * share

    def state_dict(self) -> dict[str, Any]:
        return {type(part).__name__: part.state_dict() for part in self.parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part in self.parts:
            part.load_state_dict(state[type(part).__name__])
