"""Making a model from simulations alone, as the bundled one is made."""

import os
from dataclasses import replace
from pathlib import Path

from nova_engine.detector.devices import choose_device
from nova_engine.detector.model import Model
from nova_engine.detector.model_file import save_model
from nova_engine.progress import Progress, silent, stage
from nova_engine.training.calibrate import fit_calibration
from nova_engine.training.pretrain import pretrain_network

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
    model = Model(network, history=[{"training": "pretrain", "steps": steps, "seed": seed}], halves=True)
    save_model(replace(model, calibration=fit_calibration(model, steps // STEPS_TO_A_CALIBRATION_FIELD, seed)), path)
    checkpoint.unlink(missing_ok=True)
