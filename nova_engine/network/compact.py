"""The compact detector: a residual U-Net. With no normalisation layers, a pixel depends only on its surroundings."""

from collections import OrderedDict
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from nova_engine.network.architecture import Architecture
from nova_engine.network.base import Network
from nova_engine.network.encoding import CHANNELS, CONFIDENCE
from nova_engine.network.layers import Conv
from nova_engine.network.planes import PLANES, input_planes
from nova_engine.network.slem import Slem

_SLEM_OUTPUTS = 16
# The geometry channels hold small numbers. Unscaled, one optimiser step would move them by more than their size.
_OUTPUT_SCALES = (1.0, 1.0, 0.25, 0.25, 0.25, 0.125, 0.125)


class Compact(Network):
    """It works at half the resolution, and each of its cells gives the output of four pixels."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.slem = Slem(PLANES, _SLEM_OUTPUTS, stride=2, enhances=architecture.slem)
        self.backbone = UNet(_SLEM_OUTPUTS, architecture.widths)
        self.head = Conv(architecture.widths[0], 4 * CHANNELS, size=1, gain=0.3)
        with torch.no_grad():
            self.head.bias.view(CHANNELS, 4)[CONFIDENCE] = -4  # Most of a frame is sky.

    def forward(self, snr_image: Tensor) -> list[Tensor]:
        folded = self.head(self.backbone(self.slem(input_planes(snr_image))))
        scales = folded.new_tensor(_OUTPUT_SCALES).repeat_interleave(4)[:, None, None]
        return [functional.pixel_shuffle(folded.mul_(scales), 2)]


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = Conv(width, width, gain=0.5, silu=True)

    def forward(self, features: Tensor) -> Tensor:
        return self.conv(features).add_(features)


class UNet(nn.Module):
    """Each width after the first halves the resolution. The output has the input's resolution and the first width."""

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            # Model files name the layers by these numbers.
            nn.Sequential(
                OrderedDict({"0": Conv(before, width, stride=2 if level else 1, silu=True), "2": Residual(width)})
            )
            for level, (before, width) in enumerate(pairwise((inputs, *widths)))
        )
        self.bottom = Residual(widths[-1])
        self.narrow = nn.ModuleList(Conv(coarse, fine, size=1, gain=0.5) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(Residual(width) for width in widths[:-1])
        self.last = Residual(widths[0])

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            features = down(features)
            skips.append(features)
        features = self.bottom(skips.pop())
        for narrow, up in zip(reversed(self.narrow), reversed(self.up), strict=True):
            features = up(functional.interpolate(narrow(features), scale_factor=2).add_(skips.pop()))
        return self.last(features)
