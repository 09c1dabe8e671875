"""The detection loss (Nova Teacher, Eq. 14), which labels and pseudo-labels share."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from nova_engine.detector.encoding import CENTRALITY, CONFIDENCE, GEOMETRY
from nova_engine.geometry.ellipses import Floats
from nova_engine.training.targets import Targets

# Against the confidence term, which has several pixels for each source.
CENTRALITY_WEIGHT, GEOMETRY_WEIGHT = 4.0, 2.0


def detection_loss(output: Tensor, targets: Targets) -> Tensor:
    """Classification, centrality and regression, summed over a batch.

    Classification is plain cross-entropy, under which the confidence is a probability.
    """

    def tensor(values: Floats) -> Tensor:
        return torch.from_numpy(values).to(output.device)

    image, y, x = np.nonzero(targets.geometry_weight)
    in_cores = output[torch.from_numpy(image), :, torch.from_numpy(y), torch.from_numpy(x)]
    weight = tensor(targets.geometry_weight[image, y, x])
    confidence = cross_entropy(
        output[:, CONFIDENCE], tensor(targets.confidence), tensor(targets.confidence_weight), reduction="sum"
    )
    centrality = cross_entropy(
        in_cores[:, CENTRALITY], tensor(targets.centrality[image, y, x]), weight, reduction="sum"
    )
    geometry = ((in_cores[:, GEOMETRY] - tensor(targets.geometry[image, :, y, x])).abs().sum(1) * weight).sum()
    return confidence + CENTRALITY_WEIGHT * centrality + GEOMETRY_WEIGHT * geometry
