"""A long training run on a labelled folder, in one process or in several under torchrun."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from astropy.table import Table
from torch import distributed

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.network.devices import choose_device
from nova_engine.network.frozen import FrozenNetwork, build_network
from nova_engine.network.model import Model
from nova_engine.network.model_file import save_model
from nova_engine.plotting import figure
from nova_engine.progress import Progress, silent
from nova_engine.training.config import TrainingConfig, read_config
from nova_engine.training.dataset import Dataset
from nova_engine.training.loop import Checkpoint, LossCurves, is_first_process, run_training
from nova_engine.training.nova_teacher import Trainer

MODEL_NAME = "model.safetensors"


def train(
    data: str | Path,
    folder: str | Path,
    config: str | Path | TrainingConfig = "compact",
    split: int = 1,
    removed: float = 0.0,
    device: str = "auto",
    *,
    progress: Progress = silent,
) -> Path:
    """Train a model from random weights on a labelled folder.

    After an interruption, the same call goes on from the checkpoint in `folder`.

    Parameters
    ----------
    data : path
        A folder of images with their label files, or a folder whose `train` is one.
    folder : path
        Where the model, its checkpoint and its loss curves are written.
    config : str, path or TrainingConfig, optional
        `compact`, `paper`, or a TOML file that changes one of them.
    split : {1, 2}, optional
        Whether labels are removed from each image (1) or from all the images together (2).
    removed : float, optional
        The percentage of the labels that is removed at random before training.
    device : str, optional
        `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    progress : callable, optional
        Is told the share that is done and what is happening.

    Returns
    -------
    Path
        The model file.
    """
    config = config if isinstance(config, TrainingConfig) else read_config(config)
    folder = Path(folder)
    if (folder / MODEL_NAME).exists():
        raise NovaError(f"{folder} holds a finished run. Choose another folder.")
    dataset = Dataset.open(Path(data), "train").thinned(split, removed, config.seed)
    with _process_group(torch.device(choose_device(device))) as chosen:
        model = train_model(dataset, config, chosen, progress, folder)
    if is_first_process():
        save_model(model, folder / MODEL_NAME)
        (folder / "checkpoint").unlink(missing_ok=True)
    return folder / MODEL_NAME


def train_model(
    dataset: Dataset,
    config: TrainingConfig,
    device: torch.device,
    progress: Progress = silent,
    folder: Path | None = None,
) -> Model:
    """Train a model from random weights. If there is a `folder`, keep a checkpoint and the loss curves in it."""
    torch.manual_seed(config.seed)
    trainer = Trainer(build_network(config.architecture, config.imagenet).to(device), config, pretrained=False)
    checkpoint = Checkpoint(folder / "checkpoint", _identity(dataset, config), {"trainer": trainer}) if folder else None
    on_save = partial(_write_curves, folder) if folder else silent
    run_training(iter, partial(trainer.step, dataset.examples()), config.steps, progress, checkpoint, on_save)
    record = {"training": "train", "labels": sum(map(len, dataset.labels)), **config.model_dump(mode="json")}
    return Model(FrozenNetwork.of(trainer.network), round(trainer.label_frequency / 2, 3), [record], pretrained=False)


def _identity(dataset: Dataset, config: TrainingConfig) -> dict[str, Any]:
    """Return everything that decides a run's course."""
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


def _write_curves(folder: Path, curves: LossCurves) -> None:
    """Write the loss curves as a table, and as a plot that is smoothed over a hundredth of the run."""
    steps = np.arange(1, len(curves["total"]) + 1)
    with replacing(folder / "curves.csv") as scratch:
        Table({"step": steps} | curves).write(scratch, format="csv")
    window = np.ones(max(1, len(steps) // 100))
    with figure(folder / "curves.png", width=7) as [axes]:
        for name, values in curves.items():
            axes.plot(steps[len(window) - 1 :], np.convolve(values, window / len(window), "valid"), label=name)
        axes.set(xlabel="Step", ylabel="Loss", yscale="symlog")
        axes.legend()
