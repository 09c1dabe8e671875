"""The paper's detector: FCOS on ResNet-50 with an FPN. It needs the extra `paper`."""

import math

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models import resnet50
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from nova_engine.network.architecture import Architecture
from nova_engine.network.base import Network
from nova_engine.network.encoding import CHANNELS, CONFIDENCE
from nova_engine.network.slem import Slem

IMAGENET_WEIGHTS = "timm/resnet50.a1_in1k"
WIDTH = 256
# About what zscale chooses on noise, in sigmas. Fixed limits keep one tile from differing from the next.
ZSCALE_LIMITS = (-3.5, 6.5)


class Fcos(Network):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.slem = Slem(planes=1, outputs=3, stride=1, enhances=architecture.slem)
        body = resnet50(norm_layer=FrozenBatchNorm2d)
        stages = {"layer2": "0", "layer3": "1", "layer4": "2"}
        self.backbone = BackboneWithFPN(body, stages, [512, 1024, 2048], WIDTH, LastLevelP6P7(WIDTH, WIDTH))
        self.classify, self.regress = _tower(1), _tower(CHANNELS - 1)
        with torch.no_grad():
            self.classify.get_parameter("12.bias")[CONFIDENCE] = -math.log(99)
            # Frozen normalisation does not rescale, so each residual block starts as the identity.
            for name, scale in self.backbone.named_buffers():
                if name.endswith("bn3.weight"):
                    scale.fill_(0.1)

    def start_from_imagenet(self) -> None:
        weights = load_file(hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors"))
        self.backbone.body.load_state_dict({name: weights[name] for name in self.backbone.body.state_dict()})

    def forward(self, snr_image: Tensor) -> list[Tensor]:
        scaled = snr_image.nan_to_num(0).clamp(*ZSCALE_LIMITS)[:, None] / 3
        maps = self.backbone(self.slem([scaled])).values()
        return [torch.cat([self.classify(features), self.regress(features)], 1) for features in maps]


def _tower(outputs: int) -> nn.Sequential:
    tower = nn.Sequential()
    for _ in range(4):
        tower.extend(nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.GroupNorm(32, WIDTH), nn.ReLU()))
    tower.append(nn.Conv2d(WIDTH, outputs, 3, padding=1))
    for name, parameter in tower.named_parameters():
        if parameter.ndim == 4:
            nn.init.normal_(parameter, std=0.01)
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)
    return tower
