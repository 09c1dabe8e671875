"""The Source Light Enhancement Module (Nova Teacher, Eq. 2-5)."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from nova_engine.network.layers import Conv

ALPHA = 2.0
SCALE_WINDOW = 8
FEATURES = 8


def enhance(image: Tensor) -> Tensor:
    """Apply Eq. 2 and the local contrast step. The mean behind `s` is local, so that tiling cannot change it."""
    magnitude = image.abs()
    mean = functional.interpolate(functional.avg_pool2d(magnitude, SCALE_WINDOW), image.shape[2:], mode="bilinear")
    # In place, since the image has no gradient. 1 + tanh(z) is 2 sigmoid(2 z), which is the faster.
    enhanced = image - magnitude.div_(mean.add_(1)).mul_(-ALPHA).exp_().mul_(image)
    return _sum_of_5x5(enhanced).mul_(-4 / 25).sigmoid_().mul_(enhanced).mul_(2)


def _sum_of_5x5(image: Tensor) -> Tensor:
    """Sum each 5 x 5 square by adding slices, which on a CPU is several times as fast as `avg_pool2d`."""
    total = functional.pad(image, (2, 2, 2, 2))
    for axis in (-1, -2):
        first, second, *others = (total.narrow(axis, shift, image.shape[axis]) for shift in range(5))
        total = reduce(Tensor.add_, others, first + second)
    return total


def _channels_last(maps: Tensor) -> Tensor:
    return maps.contiguous(memory_format=torch.channels_last)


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
        # `fuse` mixes the pixels of a cell and its enhanced features. In two parts, neither has to be rearranged.
        device = planes[0].device.type
        precision = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else planes[0].dtype
        own = self.stride**2 * len(planes)
        kernel = self.fuse.weight[:, :own].reshape(-1, len(planes), self.stride, self.stride)
        stacked = _channels_last(torch.cat([plane.to(precision) for plane in planes], 1))
        fused = functional.conv2d(stacked, kernel, self.fuse.bias, self.stride)
        if not self.enhances:
            return fused
        attended = _channels_last(self.attend(self.separate(enhance(planes[0]))))
        return functional.conv2d(attended, self.fuse.weight[:, own:, None, None]).add_(fused)

    def separate(self, enhanced: Tensor) -> Tensor:
        """Apply the depthwise and pointwise convolutions of Eq. 3."""
        return functional.leaky_relu(self.pointwise(functional.leaky_relu(self.depthwise(enhanced))))

    def attend(self, features: Tensor) -> Tensor:
        """Apply the attention of Eq. 4. It is spatial, so the pooling runs over channels."""
        features = features.contiguous()  # Pooling over channels is slow where they come last.
        pooled = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)
        return features * self.attention(pooled).sigmoid()
