"""The optimiser and the learning-rate schedule of every kind of training."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from nova_engine.network.base import Network
from nova_engine.network.hardware import has_native_bfloat16
from nova_engine.training.config import OptimiserSettings
from nova_engine.training.loop import Stateful

LARGEST_GRADIENT = 10.0
"""The norm at which gradients are clipped, so that one crop with a saturated star cannot throw the weights off."""
WARM_UP_SHARE, FEWEST_WARM_UP_STEPS = 0.02, 5
"""The rate rises over these first steps, while the optimiser's running averages fill."""
DECAY_SHARE = 0.7
"""Without tenfold drops, the rate falls linearly to zero over this last share of the run."""


class Optimiser:
    """Updates a network with the paper's SGD, or with Muon on the backbone's kernels and AdamW on the rest."""

    def __init__(self, network: Network, settings: OptimiserSettings, steps: int) -> None:
        self.settings, self.steps = settings, steps
        self._parameters = list(network.parameters())
        self._optimisers = _optimisers_for(network, settings)
        self._schedulers = [LambdaLR(optimiser, lambda step: self.rate_factor(step)) for optimiser in self._optimisers]

    def step(self, loss: Tensor) -> None:
        """Take one step down the gradient of the loss, and move on along the schedule."""
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, LARGEST_GRADIENT)
        for optimiser, scheduler in zip(self._optimisers, self._schedulers, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            scheduler.step()

    def rate_factor(self, step: int) -> float:
        """Return the share of the full learning rate at a step: a warm-up, a plateau, and then drops or a decay."""
        factor = min((step + 1) / (WARM_UP_SHARE * self.steps + FEWEST_WARM_UP_STEPS), 1.0)
        if self.settings.drops:
            return factor * 0.1 ** sum(step >= round(drop * self.steps) for drop in self.settings.drops)
        return min(factor, (self.steps - step) / (DECAY_SHARE * self.steps))

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts, state["parts"], strict=True):
            part.load_state_dict(saved)

    @property
    def _parts(self) -> list[Stateful]:
        return [*self._optimisers, *self._schedulers]


def _optimisers_for(network: Network, settings: OptimiserSettings) -> list[torch.optim.Optimizer]:
    named, rate, decay = dict(network.named_parameters()), settings.learning_rate, settings.weight_decay
    if settings.kind == "sgd":
        return [torch.optim.SGD(named.values(), rate, momentum=0.9, weight_decay=decay)]
    kernels = [named.pop(name) for name in list(named) if name.startswith("backbone.") and named[name].ndim == 2]
    fused = network.device.type in ("cpu", "cuda")
    adam = torch.optim.AdamW(named.values(), rate, betas=(0.9, 0.98), weight_decay=0, fused=fused)
    muon = torch.optim.Muon if has_native_bfloat16(network.device) else SinglePrecisionMuon
    return [adam, muon(kernels, rate, decay, adjust_lr_fn="match_rms_adamw")] if kernels else [adam]


class SinglePrecisionMuon(torch.optim.Muon):
    """Muon with its orthogonalisation in float32.

    torch's own always uses bfloat16, which takes half of a training step on hardware that has to emulate it.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Move each matrix along its orthogonalised Nesterov momentum, by the root-mean-square step of AdamW."""
        for group in self.param_groups:
            for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
                momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
                momentum.lerp_(matrix.grad, 1 - group["momentum"])
                update = _orthogonalised(matrix.grad.lerp(momentum, group["momentum"]), group)
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(update, alpha=0.2 * max(matrix.shape) ** 0.5 * group["lr"])


def _orthogonalised(matrix: Tensor, group: dict[str, Any]) -> Tensor:
    """Bring a matrix's singular values near to one by Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T, group).T
    linear, cubic, quintic = group["ns_coefficients"]
    matrix = matrix / matrix.norm().clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
