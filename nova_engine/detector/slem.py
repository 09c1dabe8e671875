"""The Source Light Enhancement Module (Nova Teacher, Eq. 2-5). It also halves the resolution."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nova_engine.detector.layers import Conv

ALPHA = 2.0
SCALE_WINDOW = 8
FEATURES = 8


def enhance(image: Tensor) -> Tensor:
    """Eq. 2 and the local contrast step. The mean behind `s` is local, so that tiling cannot change it."""
    magnitude = image.abs()
    mean = functional.interpolate(functional.avg_pool2d(magnitude, SCALE_WINDOW), image.shape[2:], mode="bilinear")
    enhanced = image * (1 - torch.exp(-ALPHA * magnitude / (1 + mean)))
    local_mean = functional.avg_pool2d(enhanced, 5, stride=1, padding=2)
    return enhanced * (1 + torch.tanh(-2 * local_mean))


class Slem(nn.Module):
    def __init__(self, planes: int, outputs: int) -> None:
        super().__init__()
        self.depthwise = Conv(1, FEATURES, size=4, stride=2)
        self.pointwise = Conv(FEATURES, FEATURES, size=1)
        self.attention = Conv(2, 1)
        self.fuse = Conv(4 * planes + FEATURES, outputs, size=1, gain=1)

    def forward(self, planes: Tensor) -> Tensor:
        """Enhance the first of the input planes, and fuse it with all of them."""
        separated = functional.leaky_relu(self.depthwise(enhance(planes[:, :1])))
        separated = functional.leaky_relu(self.pointwise(separated))
        pooled = torch.cat([separated.mean(1, keepdim=True), separated.amax(1, keepdim=True)], 1)
        attended = separated * self.attention(pooled).sigmoid()
        folded = functional.pixel_unshuffle(planes, 2).to(attended.dtype, memory_format=torch.channels_last)
        return self.fuse(torch.cat([folded, attended], 1))
