"""Supervised training on simulated fields, from random weights: how the bundled model is made."""

from pathlib import Path

import torch

from nova_engine.detector.compact import Compact
from nova_engine.detector.devices import fastest_precision
from nova_engine.detector.network import Architecture, Network
from nova_engine.progress import Progress
from nova_engine.training.checkpoint import Checkpoint
from nova_engine.training.config import OptimiserSettings
from nova_engine.training.loss import detection_loss
from nova_engine.training.optimiser import Optimiser
from nova_engine.training.simulated_batches import BATCH, simulated_batches

OPTIMISER = OptimiserSettings(learning_rate=1e-3, weight_decay=0.05)
CHECKPOINT_EVERY = 500


def pretrain_network(
    steps: int, seed: int, device: torch.device, workers: int, checkpoint_file: Path, progress: Progress
) -> Network:
    """Train, going on from the checkpoint if an interrupted run left one."""
    torch.manual_seed(seed)
    network = Compact(Architecture()).to(device)
    optimiser = Optimiser(network, OPTIMISER, steps)
    checkpoint = Checkpoint(
        checkpoint_file, {"steps": steps, "seed": seed}, {"network": network, "optimiser": optimiser}
    )
    done = checkpoint.resume()
    for step, (pixels, targets) in enumerate(simulated_batches(seed, range(done, steps), workers), done):
        with fastest_precision(device):
            [output] = network(torch.from_numpy(pixels).to(device))
        loss = detection_loss(output, targets) / BATCH
        optimiser.step(loss, step)
        if (step + 1) % CHECKPOINT_EVERY == 0:
            checkpoint.save(step + 1)
        progress((step + 1) / steps, f"Step {step + 1} of {steps}, loss {loss.item():.2f}")
    return network
