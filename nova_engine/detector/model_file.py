"""A model file: weights, configuration and threshold together, as safetensors, which runs no code on loading."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from nova_engine.atomic import replacing
from nova_engine.detector.network import Network
from nova_engine.errors import NovaError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Model:
    network: Network
    threshold: float = 0.5
    """The default cut on the score."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """The settings of each training that made it, oldest first."""


def save_model(model: Model, path: Path) -> None:
    card = {
        "format": FORMAT_VERSION,
        "widths": model.network.widths,
        "threshold": model.threshold,
        "history": model.history,
    }
    with replacing(path) as scratch:
        scratch.write_bytes(save(model.network.state_dict(), {"nova": json.dumps(card)}))


def load_model(path: Path, device: torch.device) -> Model:
    try:
        with safe_open(path, "pt") as stored:
            card = json.loads((stored.metadata() or {})["nova"])
            if card["format"] > FORMAT_VERSION:
                raise NovaError(f"{path}: this model comes from a newer Nova. Upgrade Nova to use it.")
            # Built without memory, so that the file's own tensors are all that is allocated.
            with torch.device("meta"):
                network = Network(tuple(card["widths"]))
            weights = {name: stored.get_tensor(name).float().clone() for name in stored.keys()}  # noqa: SIM118
        network.load_state_dict(weights, assign=True)
        threshold, history = float(card["threshold"]), list(card["history"])
    except (SafetensorError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise NovaError(f"{path}: this is not a Nova model file.") from error
    return Model(network.to(device), threshold, history)
