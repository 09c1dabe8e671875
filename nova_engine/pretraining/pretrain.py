"""Training a model on simulated fields alone, which is how the bundled model is made."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from nova_engine.errors import NovaError
from nova_engine.network.architecture import Architecture
from nova_engine.network.base import Network
from nova_engine.network.compact import Compact
from nova_engine.network.devices import choose_device
from nova_engine.network.frozen import FrozenNetwork
from nova_engine.network.hardware import fastest_precision
from nova_engine.network.model import Model, Scales
from nova_engine.network.model_file import load_model, save_model
from nova_engine.network.model_paths import model_checksum
from nova_engine.parallel import core_count
from nova_engine.pretraining.batches import Batch, Sampling, simulated_batches
from nova_engine.pretraining.calibrate import fit_calibration, judged_detections
from nova_engine.progress import Progress, silent, stage
from nova_engine.training.config import OptimiserSettings
from nova_engine.training.loop import Checkpoint, Losses, run_training
from nova_engine.training.loss import detection_loss
from nova_engine.training.optimiser import Optimiser


@dataclass(frozen=True)
class Schedule:
    """The size of a run's batches, its learning rate, and its default length."""

    sampling: Sampling
    learning_rate: float
    steps: int


ON_A_CPU = Schedule(Sampling(crops=8, fields=50, steps=100), learning_rate=1e-3, steps=88_000)
ON_A_GPU = Schedule(Sampling(crops=256, fields=1000, steps=250), learning_rate=5e-3, steps=30_000)
WEIGHT_DECAY = 0.05
CONTINUED = 0.5
"""A run that starts from a trained model takes this share of the rate, so that it keeps what that model knows."""
STEPS_TO_A_CALIBRATION_FIELD = 4


def pretrain(
    path: Path,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
    start: Path | None = None,
) -> None:
    """Train and calibrate a model, from random weights or from the model `start`, and write it to `path`.

    After an interruption, the same call goes on from a checkpoint beside `path`.
    """
    device = choose_device(device)
    schedule = ON_A_GPU if device.startswith("cuda") else ON_A_CPU
    steps, first = steps or schedule.steps, load_model(start, device) if start else None
    torch.manual_seed(seed)
    network = first.network.trainable() if first else Compact(Architecture()).to(device)
    if network.architecture.backbone != "compact":
        raise NovaError(f"{start}: only a model of the compact network can be pretrained.")
    rate = schedule.learning_rate * (CONTINUED if start else 1)
    optimiser = Optimiser(network, OptimiserSettings(learning_rate=rate, weight_decay=WEIGHT_DECAY), steps)
    run = {"steps": steps, "seed": seed, "start": start and model_checksum(start), "batch": schedule.sampling.crops}
    checkpoint = Checkpoint(
        path.with_name(f"{path.name}.checkpoint"), run, {"network": network, "optimiser": optimiser}
    )
    # One simulator keeps up with a CPU. A GPU needs every core that can be spared.
    workers = max(1, core_count() - 2) if schedule is ON_A_GPU else 1
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        run_training(
            lambda numbers: simulated_batches(seed, numbers, schedule.sampling, network.device, workers),
            lambda batch: _learn(network, optimiser, batch),
            steps,
            stage(progress, 0, 0.9),
            checkpoint,
        )
    progress(0.9, "Calibrating the score")
    history = [*(first.history if first else ()), {"training": "pretrain", **run}]
    # The fit takes most of the calibration's time, so the fields are shared among the CPU's cores.
    model = Model(replace(FrozenNetwork.of(network), device="cpu"), history=history, scales=Scales())
    calibration = fit_calibration(judged_detections(model, steps // STEPS_TO_A_CALIBRATION_FIELD, seed), seed)
    save_model(replace(model, calibration=calibration), path)
    checkpoint.path.unlink(missing_ok=True)


def _learn(network: Network, optimiser: Optimiser, batch: Batch) -> Losses:
    pixels, targets = batch
    with fastest_precision(network.device):
        [output] = network(pixels)
    optimiser.step(loss := detection_loss(output, targets) / len(pixels))
    return {"total": loss.item()}
