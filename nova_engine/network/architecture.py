"""Which network a model has, and how its output is laid out. None of this needs torch."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from nova_engine.settings import Settings


@dataclass(frozen=True)
class Level:
    """An output map with cells of `stride` pixels, which answers for a range of semi-major axes."""

    stride: int = 1
    smallest: float = 0.0
    largest: float = math.inf


_PYRAMID = (Level(8, 0, 64), Level(16, 64, 128), Level(32, 128, 256), Level(64, 256, 512), Level(128, 512, math.inf))


class Architecture(Settings):
    backbone: Literal["compact", "resnet50"] = "compact"
    widths: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = Field(
        default=(32, 64, 96, 96), min_length=1, max_length=4
    )
    """Of the compact U-Net's levels."""
    slem: bool = True

    @property
    def levels(self) -> tuple[Level, ...]:
        """The network's output maps."""
        return (Level(),) if self.backbone == "compact" else _PYRAMID

    @property
    def multiple(self) -> int:
        """The sides of an input are multiples of this."""
        return 16 if self.backbone == "compact" else _PYRAMID[-1].stride
