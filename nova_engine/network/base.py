"""What every detector is: SLEM, a backbone, and a head that gives each place a confidence, centrality and ellipse."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from nova_engine.settings import Settings


class Architecture(Settings):
    backbone: Literal["compact", "resnet50"] = "compact"
    widths: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = Field(
        default=(32, 64, 96, 96), min_length=1, max_length=4
    )
    """Of the compact U-Net's levels."""
    slem: bool = True


@dataclass(frozen=True)
class Level:
    """An output map with cells of `stride` pixels, which answers for a range of semi-major axes."""

    stride: int = 1
    smallest: float = 0.0
    largest: float = math.inf


class Network(nn.Module):
    levels: tuple[Level, ...] = (Level(),)
    multiple = 16
    """The sides of an input are multiples of this."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, snr_image: Tensor) -> list[Tensor]:
        """Map S/N images (batch, height, width), NaN where blank, to (batch, channels, rows, columns) at each level.

        `encoding` defines the channels, in units of a level's cells. Under autocast they are in its precision.
        """
        raise NotImplementedError
