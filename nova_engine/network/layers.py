"""The layer that the network is built from."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDE = 200


class Conv(nn.Module):
    """A padded convolution whose kernel is stored as a matrix, the only shape that the Muon optimiser takes."""

    def __init__(
        self, inputs: int, outputs: int, size: int = 3, stride: int = 1, gain: float = 1.4, silu: bool = False
    ) -> None:
        super().__init__()
        self.size, self.stride, self.silu = size, stride, silu
        fan_in = inputs * size**2
        self.weight = nn.Parameter(torch.randn(outputs, fan_in) * gain / fan_in**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, features: Tensor) -> Tensor:
        # Activations have a positive mean. Unless a wide kernel sums to zero, it drifts until its layer is silent.
        kernel = self.weight - self.weight.mean(1, keepdim=True) if self.weight.shape[1] > _WIDE else self.weight
        kernel = kernel.view(len(kernel), self.size, self.size, -1).permute(0, 3, 1, 2)
        padding = (self.size - 1) // 2
        # Mixed memory layouts halve the speed on a CPU.
        features = features.contiguous(memory_format=torch.channels_last)
        output = functional.conv2d(features, kernel, self.bias, self.stride, padding)
        return functional.silu(output, inplace=not torch.is_grad_enabled()) if self.silu else output
