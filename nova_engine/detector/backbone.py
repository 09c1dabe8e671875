"""The compact backbone: a residual U-Net. With no normalisation layers, a pixel depends only on its surroundings."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from nova_engine.detector.layers import Conv


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = Conv(width, width, gain=0.5)

    def forward(self, features: Tensor) -> Tensor:
        return features + functional.silu(self.conv(features))


class CompactUNet(nn.Module):
    """Each width after the first halves the resolution. The output has the input's resolution and the first width."""

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(Conv(before, width, stride=2 if level else 1), nn.SiLU(), Residual(width))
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
        for skip, narrow, up in reversed(list(zip(skips, self.narrow, self.up, strict=True))):
            features = up(skip + functional.interpolate(narrow(features), scale_factor=2))
        return self.last(features)
