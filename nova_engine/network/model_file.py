"""A model file: weights, configuration and threshold together, as safetensors, which runs no code on loading."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.network.base import Architecture
from nova_engine.network.calibration import Calibration
from nova_engine.network.model import Model, build_network

FORMAT_VERSION = 2


def save_model(model: Model, path: Path) -> None:
    card = {
        "format": FORMAT_VERSION,
        "architecture": model.network.architecture.model_dump(),
        "threshold": model.threshold,
        "history": model.history,
        "calibration": model.calibration and model.calibration.model_dump(),
        "pretrained": model.pretrained,
        "halves": model.halves,
    }
    with replacing(path) as scratch:
        scratch.write_bytes(save(model.network.state_dict(), {"nova": json.dumps(card)}))


def load_model(path: Path, device: torch.device) -> Model:
    try:
        with safe_open(path, "pt") as stored:
            card = json.loads((stored.metadata() or {})["nova"])
            if card["format"] > FORMAT_VERSION:
                raise NovaError(f"{path}: this model comes from a newer Nova. Upgrade Nova to use it.")
            weights = {name: stored.get_tensor(name).float().clone() for name in stored.keys()}  # noqa: SIM118
        if card["format"] == 1:
            _upgrade_format_1(card, weights)
        with torch.random.fork_rng(devices=[]):
            network = build_network(Architecture.model_validate(card["architecture"]))
        network.load_state_dict(weights)
        calibration = Calibration.model_validate(card["calibration"]) if card["calibration"] else None
        settings = (
            float(card["threshold"]),
            list(card["history"]),
            calibration,
            bool(card["pretrained"]),
            bool(card["halves"]),
        )
    except (SafetensorError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise NovaError(f"{path}: this is not a Nova model file.") from error
    return Model(network.to(device), *settings)


def _upgrade_format_1(card: dict[str, Any], weights: dict[str, Tensor]) -> None:
    """It had three input planes, of four channels each. The two that follow them now get no weight."""
    card |= {"architecture": {"widths": card["widths"]}, "calibration": None, "pretrained": True, "halves": False}
    fuse = weights["slem.fuse.weight"]
    weights["slem.fuse.weight"] = torch.cat([fuse[:, :12], torch.zeros(len(fuse), 8), fuse[:, 12:]], 1)
