"""The Source Light Enhancement Module (Nova Teacher, Eq. 2-5)."""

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
    return enhanced * (1 + torch.tanh(-2 * _mean_of_5x5(enhanced)))


def _mean_of_5x5(image: Tensor) -> Tensor:
    """As sums of slices, which on a CPU are several times faster than `avg_pool2d`."""
    total = functional.pad(image, (2, 2, 2, 2))
    for axis in (-1, -2):
        first, *others = (total.narrow(axis, shift, image.shape[axis]) for shift in range(5))
        total = sum(others, first)
    return total / 25


class Slem(nn.Module):
    """With a `stride` of 2 it also halves the resolution. Unless it `enhances`, it only mixes its input planes."""

    def __init__(self, planes: int, outputs: int, stride: int, enhances: bool) -> None:
        super().__init__()
        self.stride, self.enhances = stride, enhances
        if enhances:
            self.depthwise = Conv(1, FEATURES, size=2 + stride, stride=stride)
            self.pointwise = Conv(FEATURES, FEATURES, size=1)
            self.attention = Conv(2, 1)
        self.fuse = Conv(stride**2 * planes + FEATURES * enhances, outputs, size=1, gain=1)

    def forward(self, planes: list[Tensor]) -> Tensor:
        """Eq. 5: enhance the first of the input planes, and fuse it with all of them."""
        if not self.enhances:
            return self.fuse(functional.pixel_unshuffle(torch.cat(planes, 1), self.stride))
        attended = self.attend(self.separate(enhance(planes[0])))
        folded = functional.pixel_unshuffle(torch.cat([plane.to(attended.dtype) for plane in planes], 1), self.stride)
        return self.fuse(torch.cat([folded.contiguous(memory_format=torch.channels_last), attended], 1))

    def separate(self, enhanced: Tensor) -> Tensor:
        """Eq. 3."""
        return functional.leaky_relu(self.pointwise(functional.leaky_relu(self.depthwise(enhanced))))

    def attend(self, features: Tensor) -> Tensor:
        """Eq. 4. The attention is spatial, so the pooling runs over channels."""
        pooled = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)
        return features * self.attention(pooled).sigmoid()
