"""Supervised training on simulated fields, from random weights: how the bundled model is made."""

from pathlib import Path

import torch

from nova_engine.atomic import replacing
from nova_engine.detector.devices import fastest_precision
from nova_engine.detector.network import Network
from nova_engine.errors import NovaError
from nova_engine.progress import Progress
from nova_engine.training.loss import detection_loss
from nova_engine.training.optimiser import Optimiser, schedule
from nova_engine.training.simulated_batches import BATCH, simulated_batches

LEARNING_RATE, WEIGHT_DECAY = 8e-4, 0.05
CHECKPOINT_EVERY = 500


def pretrain_network(
    steps: int, seed: int, device: torch.device, workers: int, checkpoint: Path, progress: Progress
) -> Network:
    """Train, going on from `checkpoint` if an interrupted run left it."""
    torch.manual_seed(seed)
    network = Network().to(device)
    optimiser, done, run = Optimiser(network, WEIGHT_DECAY), 0, {"steps": steps, "seed": seed}
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        if saved["run"] != run:
            raise NovaError(f"{checkpoint} belongs to a run with {saved['run']}. Use those settings, or delete it.")
        network.load_state_dict(saved["network"])
        optimiser.restore(saved["optimiser"])
        done = saved["done"]
    for step, (pixels, targets) in enumerate(simulated_batches(seed, range(done, steps), workers), done):
        with fastest_precision(device):
            output = network(torch.from_numpy(pixels).to(device))
        loss = detection_loss(output, targets) / BATCH
        optimiser.step(loss, LEARNING_RATE * schedule(step, steps))
        if (step + 1) % CHECKPOINT_EVERY == 0:
            state = {"run": run, "done": step + 1, "network": network.state_dict(), "optimiser": optimiser.state()}
            with replacing(checkpoint) as scratch:
                torch.save(state, scratch)
        progress((step + 1) / steps, f"Step {step + 1} of {steps}, loss {loss.item():.2f}")
    return network
