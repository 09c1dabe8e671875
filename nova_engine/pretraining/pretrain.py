"""Supervised training on simulated fields, from random weights: how the bundled model is made."""

import os
from dataclasses import replace
from pathlib import Path

import torch

from nova_engine.network.base import Architecture, Network
from nova_engine.network.compact import Compact
from nova_engine.network.devices import choose_device, fastest_precision
from nova_engine.network.model import Model, Scales
from nova_engine.network.model_file import save_model
from nova_engine.pretraining.batches import BATCH, simulated_batches
from nova_engine.pretraining.calibrate import fit_calibration
from nova_engine.progress import Progress, silent, stage
from nova_engine.training.checkpoint import Checkpoint
from nova_engine.training.config import OptimiserSettings
from nova_engine.training.loss import detection_loss
from nova_engine.training.optimiser import Optimiser

OPTIMISER = OptimiserSettings(learning_rate=1e-3, weight_decay=0.05)
CONTINUED = OPTIMISER.replace(learning_rate=5e-4)
CHECKPOINT_EVERY = 500


def pretrain_network(
    steps: int,
    seed: int,
    device: torch.device,
    workers: int,
    checkpoint_file: Path,
    progress: Progress,
    start: Network | None = None,
) -> Network:
    """Train, going on from the checkpoint if an interrupted run left one."""
    torch.manual_seed(seed)
    network = start or Compact(Architecture()).to(device)
    optimiser = Optimiser(network, CONTINUED if start else OPTIMISER, steps)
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


BUNDLED_STEPS = 88_000
STEPS_TO_A_CALIBRATION_FIELD = 200


def pretrain(
    path: Path, steps: int | None = None, seed: int = 0, device: str = "auto", progress: Progress = silent
) -> None:
    """Write a model to `path`. After an interruption, the same call goes on from a checkpoint beside it."""
    steps = steps or BUNDLED_STEPS
    checkpoint = path.with_name(f"{path.name}.checkpoint")
    chosen = choose_device(device)
    # One simulator keeps up with a CPU. A GPU needs many.
    workers = 1 if chosen.type == "cpu" else max(1, (os.cpu_count() or 2) // 2)
    network = pretrain_network(steps, seed, chosen, workers, checkpoint, stage(progress, 0, 0.99))
    progress(0.99, "Calibrating the score")
    model = Model(network, history=[{"training": "pretrain", "steps": steps, "seed": seed}], scales=Scales())
    save_model(replace(model, calibration=fit_calibration(model, steps // STEPS_TO_A_CALIBRATION_FIELD, seed)), path)
    checkpoint.unlink(missing_ok=True)
