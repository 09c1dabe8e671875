"""A long training run on a labelled folder, in one process or in several under torchrun."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from astropy.table import Table
from torch import distributed

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.network.devices import choose_device
from nova_engine.network.model import Model, build_network
from nova_engine.network.model_file import save_model
from nova_engine.plotting import figure
from nova_engine.progress import Progress, silent
from nova_engine.training.checkpoint import Checkpoint
from nova_engine.training.config import TrainingConfig, read_config
from nova_engine.training.dataset import Dataset
from nova_engine.training.nova_teacher import Trainer

CHECKPOINT_EVERY = 500
MODEL_NAME = "model.safetensors"


def train(
    data: str | Path,
    folder: str | Path,
    config: str | Path | TrainingConfig = "compact",
    split: int = 1,
    removed: float = 0.0,
    device: str = "auto",
    progress: Progress = silent,
) -> Path:
    """Train from random weights on `data`, or on its `train`, with a percentage of the labels `removed`.

    Returns the model file. After an interruption, the same call goes on from the checkpoint in `folder`.
    """
    config = config if isinstance(config, TrainingConfig) else read_config(config)
    folder = Path(folder)
    if (folder / MODEL_NAME).exists():
        raise NovaError(f"{folder} holds a finished run. Choose another folder.")
    part = Path(data, "train") if Path(data, "train").is_dir() else Path(data)
    dataset = Dataset.open(part).thinned(split, removed, config.seed)
    with _process_group(choose_device(device)) as chosen:
        model = train_model(dataset, config, chosen, progress, folder)
    if is_first_process():
        save_model(model, folder / MODEL_NAME)
        (folder / "checkpoint").unlink(missing_ok=True)
    return folder / MODEL_NAME


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def train_model(
    dataset: Dataset,
    config: TrainingConfig,
    device: torch.device,
    progress: Progress = silent,
    folder: Path | None = None,
) -> Model:
    """With a `folder`, checkpoints and curves go there."""
    torch.manual_seed(config.seed)
    trainer = Trainer(build_network(config.architecture, config.imagenet).to(device), config, pretrained=False)
    examples, curves = dataset.examples(), _Curves()
    checkpoint = folder and Checkpoint(
        folder / "checkpoint", _identity(dataset, config), {"trainer": trainer, "curves": curves}
    )
    for step in range(checkpoint.resume() if checkpoint else 0, config.steps):
        curves.add(terms := trainer.step(examples, step))
        if not np.isfinite(terms["total"]):
            raise NovaError(f"The loss is no longer a number at step {step + 1}. Lower optimiser.learning_rate.")
        if checkpoint and is_first_process() and ((step + 1) % CHECKPOINT_EVERY == 0 or step + 1 == config.steps):
            checkpoint.save(step + 1)
            curves.write(checkpoint.path.parent)
        progress((step + 1) / config.steps, f"Step {step + 1} of {config.steps}, loss {terms['total']:.2f}")
    record = {"training": "train", "labels": sum(map(len, dataset.labels)), **config.model_dump(mode="json")}
    return Model(trainer.network, round(trainer.ceiling / 2, 3), [record], pretrained=False)


def _identity(dataset: Dataset, config: TrainingConfig) -> dict[str, Any]:
    labels = hashlib.sha256(b"".join(labels.columns.tobytes() for labels in dataset.labels)).hexdigest()
    processes = distributed.get_world_size() if distributed.is_initialized() else 1
    return config.model_dump(mode="json") | {"set of labels": labels, "number of processes": processes}


@contextmanager
def _process_group(device: torch.device) -> Iterator[torch.device]:
    """Under torchrun, join the other processes, each on a GPU of its own."""
    if not distributed.is_torchelastic_launched():
        yield device
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()


class _Curves:
    """Each term of the loss at each step."""

    def __init__(self) -> None:
        self.terms: dict[str, list[float]] = {}

    def add(self, terms: dict[str, float]) -> None:
        for name, value in terms.items():
            self.terms.setdefault(name, []).append(value)

    def state_dict(self) -> dict[str, Any]:
        return self.terms

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.terms = state

    def write(self, folder: Path) -> None:
        steps = np.arange(1, len(self.terms["total"]) + 1)
        with replacing(folder / "curves.csv") as scratch:
            Table({"step": steps} | self.terms).write(scratch, format="csv")
        window = np.ones(max(1, len(steps) // 100))
        with figure(folder / "curves.png", width=7) as [axes]:
            for name, values in self.terms.items():
                axes.plot(steps[len(window) - 1 :], np.convolve(values, window / len(window), "valid"), label=name)
            axes.set(xlabel="Step", ylabel="Loss", yscale="symlog")
            axes.legend()
