"""The detection loss (Nova Teacher, Eq. 14), which labels and pseudo-labels share."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from nova_engine.detector.encoding import CENTRALITY, CONFIDENCE, GEOMETRY
from nova_engine.geometry.ellipses import Floats
from nova_engine.training.targets import Targets

# Against the confidence term, which has several pixels for each source.
CENTRALITY_WEIGHT = 3.0
GEOMETRY_WEIGHTS = (5.0, 5.0, 10.0, 20.0, 20.0)
"""One for each geometry channel. With much less, elongation is never learned."""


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
    error = (in_cores[:, GEOMETRY] - tensor(targets.geometry[image, :, y, x])).abs() @ output.new_tensor(
        GEOMETRY_WEIGHTS
    )
    # The shape of a source that cannot be seen is noise, which would drown what the visible ones teach.
    noticed = in_cores[:, CONFIDENCE].detach().sigmoid() ** 2
    return confidence + CENTRALITY_WEIGHT * centrality + (error * weight * noticed).sum()
