"""The training loop that `nova train`, Retrain and pretraining share, with its checkpoints and loss curves."""

import math
import os
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.progress import Progress, silent

CHECKPOINT_EVERY = 500
"""In steps. An interrupted run on a CPU then loses a minute or two."""

Losses = dict[str, float]
"""The terms of one step's loss by name. The one that is minimised is called `total`."""
LossCurves = dict[str, list[float]]
"""Each term of the loss at every step."""


class Stateful(Protocol):
    """Anything that can be saved and restored as a torch module can."""

    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


@dataclass(frozen=True)
class Checkpoint:
    """The state of a long run on disk, from which it goes on exactly as if it had never stopped."""

    path: Path
    run: dict[str, Any]
    """Everything that decides the run's course. The checkpoint of a run that differs in any of it is refused."""
    parts: dict[str, Stateful]

    def resume(self) -> LossCurves:
        """Restore the parts if the file exists, and return the losses of the steps that are done."""
        if not self.path.exists():
            return {}
        try:
            saved = torch.load(self.path, map_location="cpu", weights_only=True)
            differing = [name for name in self.run if saved["run"].get(name) != self.run[name]]
            if differing:
                raise NovaError(f"{self.path} is of a run with another {differing[0]}. Use the same, or delete it.")
            for name, part in self.parts.items():
                part.load_state_dict(saved[name])
            return dict(saved["losses"])
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
            raise NovaError(f"{self.path} is not a checkpoint of this version of Nova. Delete it.") from error

    def save(self, curves: LossCurves) -> None:
        """Write the parts and the losses so far, in place of the earlier checkpoint."""
        state = {name: part.state_dict() for name, part in self.parts.items()}
        with replacing(self.path) as scratch:
            torch.save(state | {"run": self.run, "losses": curves}, scratch)


def run_training[Batch](
    batches: Callable[[range], Iterable[Batch]],
    learn: Callable[[Batch], Losses],
    steps: int,
    progress: Progress = silent,
    checkpoint: Checkpoint | None = None,
    on_save: Callable[[LossCurves], None] = silent,
) -> LossCurves:
    """Take training steps until `steps` are done, going on from the checkpoint if an earlier run left one.

    Parameters
    ----------
    batches : callable
        Gives one batch for each of a range of step numbers. A run resumes exactly if a batch depends only on its step.
    learn : callable
        Updates the network from one batch, and returns the terms of the loss.
    steps : int
        The length of the whole run.
    progress : callable, optional
        Is told the share that is done and the latest loss.
    checkpoint : Checkpoint, optional
        Is saved every `CHECKPOINT_EVERY` steps and at the end.
    on_save : callable, optional
        Is given the loss curves whenever the checkpoint has been saved.

    Returns
    -------
    dict
        Each term of the loss at every step, including the steps of an earlier run.
    """
    curves = checkpoint.resume() if checkpoint else {}
    first = len(curves.get("total", ()))
    for done, batch in enumerate(batches(range(first, steps)), first + 1):
        losses = learn(batch)
        if not math.isfinite(losses["total"]):
            raise NovaError(f"The loss is no longer a number at step {done}. The learning rate may be too high.")
        for name, value in losses.items():
            curves.setdefault(name, []).append(value)
        if checkpoint and is_first_process() and (done % CHECKPOINT_EVERY == 0 or done == steps):
            checkpoint.save(curves)
            on_save(curves)
        progress(done / steps, f"Step {done} of {steps}, loss {losses['total']:.2f}")
    return curves


def is_first_process() -> bool:
    """Return whether this is the process that writes files, which under torchrun is only one of several."""
    return os.environ.get("RANK", "0") == "0"
