"""The detector: SLEM, a backbone, and a head that gives every pixel a confidence, a centrality and an ellipse."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nova_engine.detector.backbone import CompactUNet
from nova_engine.detector.encoding import CHANNELS, CONFIDENCE
from nova_engine.detector.layers import Conv
from nova_engine.detector.slem import Slem

COMPACT_WIDTHS = (32, 64, 96, 96)
_SLEM_OUTPUTS = 16
# The geometry channels hold small numbers. Unscaled, one optimiser step would move them by more than their size.
_OUTPUT_SCALES = (1.0, 1.0, 0.25, 0.25, 0.25, 0.125, 0.125)


class Network(nn.Module):
    def __init__(self, widths: tuple[int, ...] = COMPACT_WIDTHS) -> None:
        super().__init__()
        self.widths = widths
        self.slem = Slem(planes=3, outputs=_SLEM_OUTPUTS)
        self.backbone = CompactUNet(_SLEM_OUTPUTS, widths)
        self.head = Conv(widths[0], 4 * CHANNELS, size=1, gain=0.3)
        with torch.no_grad():
            self.head.bias.view(CHANNELS, 4)[CONFIDENCE] = -4  # Most of a frame is sky.

    @property
    def stride(self) -> int:
        """The sides of an input are multiples of this."""
        return int(2 ** len(self.widths))

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def forward(self, significance: Tensor) -> Tensor:
        """From (batch, height, width), NaN where blank, to (batch, channels, height, width); see `encoding`."""
        known = significance.nan_to_num(0)
        # One stretch keeps the noise linear, and the other the cores of bright stars.
        planes = torch.stack([_stretch(known / 3), _stretch(known / 100), (~significance.isnan()).float()], 1)
        folded = self.head(self.backbone(self.slem(planes)))
        scales = folded.new_tensor(_OUTPUT_SCALES).repeat_interleave(4)[:, None, None]
        return functional.pixel_shuffle(folded * scales, 2).float()


def _stretch(values: Tensor) -> Tensor:
    """asinh, in operations that torch vectorises on a CPU."""
    magnitude = values.abs()
    return torch.log(magnitude + torch.sqrt(magnitude**2 + 1)).copysign(values)
