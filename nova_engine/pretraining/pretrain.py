"""Training a model on simulated fields alone, which is how the bundled model is made."""

from dataclasses import replace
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
from nova_engine.pretraining.batches import BATCH, Example, simulated_batches
from nova_engine.pretraining.calibrate import fit_calibration, judged_detections
from nova_engine.progress import Progress, silent, stage
from nova_engine.training.config import OptimiserSettings
from nova_engine.training.loop import Checkpoint, Losses, run_training
from nova_engine.training.loss import detection_loss
from nova_engine.training.optimiser import Optimiser

DEFAULT_STEPS = 88_000
STEPS_TO_A_CALIBRATION_FIELD = 5
OPTIMISER = OptimiserSettings(learning_rate=1e-3, weight_decay=0.05)
CONTINUED = OPTIMISER.replace(learning_rate=5e-4)
"""A run that starts from a trained model takes smaller steps, so that it keeps what that model knows."""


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
    steps, chosen = steps or DEFAULT_STEPS, choose_device(device)
    torch.manual_seed(seed)
    first = load_model(start, chosen) if start else None
    network = first.network.trainable() if first else Compact(Architecture()).to(chosen)
    if network.architecture.backbone != "compact":
        raise NovaError(f"{start}: only a model of the compact network can be pretrained.")
    optimiser = Optimiser(network, CONTINUED if start else OPTIMISER, steps)
    run = {"steps": steps, "seed": seed, "start": start and model_checksum(start)}
    parts = {"network": network, "optimiser": optimiser}
    checkpoint = Checkpoint(path.with_name(f"{path.name}.checkpoint"), run, parts)  # type: ignore[arg-type]
    # One simulator keeps up with a CPU. A GPU needs many.
    workers = 1 if chosen == "cpu" else max(1, core_count() // 2)
    run_training(
        lambda numbers: simulated_batches(seed, numbers, workers),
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


def _learn(network: Network, optimiser: Optimiser, batch: Example) -> Losses:
    pixels, targets = batch
    with fastest_precision(network.device):
        [output] = network(torch.from_numpy(pixels).to(network.device))
    optimiser.step(loss := detection_loss(output, targets) / BATCH)
    return {"total": loss.item()}
