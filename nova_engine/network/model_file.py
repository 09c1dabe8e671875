"""Model files, which hold the weights and all that detections depend on. As safetensors, they run no code."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError, is_out_of_memory
from nova_engine.geometry.ellipses import Floats
from nova_engine.network.architecture import Architecture
from nova_engine.network.calibration import Calibration
from nova_engine.network.frozen import FrozenNetwork
from nova_engine.network.model import Model, Scales

FORMAT_VERSION = 3
_DISK_BLOCK = 4096


def save_model(model: Model, path: Path) -> None:
    card = {
        "format": FORMAT_VERSION,
        "architecture": model.network.architecture.model_dump(),
        "threshold": model.threshold,
        "history": model.history,
        "calibration": model.calibration and model.calibration.model_dump(),
        "pretrained": model.pretrained,
        "clumps": model.clumps,
        "scales": model.scales and model.scales.model_dump(),
    }
    weights = model.network.weights
    with replacing(path) as scratch:
        scratch.write_bytes(save(weights, {"nova": json.dumps(card | {"checksum": _checksum(card, weights)})}))


def load_model(path: Path, device: str) -> Model:
    try:
        with safe_open(path, "np") as stored:
            card = json.loads((stored.metadata() or {})["nova"])
            if card["format"] > FORMAT_VERSION:
                raise NovaError(f"{path}: this model comes from a newer Nova. Upgrade Nova to use it.")
            weights = {name: stored.get_tensor(name).astype(np.float32) for name in stored.keys()}  # noqa: SIM118
        if _is_damaged(card, weights):
            raise NovaError(f"{path}: this model file is damaged. Copy it again from its source, or retrain.")
        if card["format"] == 1:
            _upgrade_format_1(card, weights)
        if card["format"] <= 2:
            _upgrade_format_2(card)
        network = FrozenNetwork(Architecture.model_validate(card["architecture"]), weights, device)
        _ = network.forward  # This fails if the weights do not suit the architecture.
        calibration = Calibration.model_validate(card["calibration"]) if card["calibration"] else None
        settings = (
            float(card["threshold"]),
            list(card["history"]),
            calibration,
            bool(card["pretrained"]),
            Scales.model_validate(card["scales"]) if card["scales"] else None,
            bool(card["clumps"]),
        )
    except (SafetensorError, LookupError, ValueError, TypeError, RuntimeError) as error:
        if is_out_of_memory(error):  # A full device is no fault of the file.
            raise
        raise NovaError(f"{path}: this is not a Nova model file.") from error
    return Model(network, *settings)


def _checksum(card: dict[str, Any], weights: dict[str, Floats]) -> str:
    digest = hashlib.sha256(json.dumps({key: card[key] for key in card if key != "checksum"}).encode())
    for name in sorted(weights):
        digest.update(weights[name].tobytes())
    return digest.hexdigest()


def _is_damaged(card: dict[str, Any], weights: dict[str, Floats]) -> bool:
    if card["format"] >= 3:
        return bool(card["checksum"] != _checksum(card, weights))
    # The older formats have no checksum. A trained kernel is finite, and never holds half a disk block of zeros.
    kernels = [values for values in weights.values() if values.ndim > 1]
    return any(not np.isfinite(each).all() or bytes(_DISK_BLOCK // 2) in each.tobytes() for each in kernels)


def _upgrade_format_2(card: dict[str, Any]) -> None:
    """Name the inputs of its calibration, and describe its scales. It was not trained on magnified narrow stars."""
    scales = {"narrowest": 0, "widest": Scales().widest if card["halves"] else None}
    if card["calibration"]:
        bias, *weights = card["calibration"]["weights"]
        weights[0] -= 1  # A calibration now adds to the log odds, where it gave them whole.
        layer = {"weights": [[weight] for weight in weights], "biases": [bias]}
        card["calibration"] = {"inputs": ("odds", "density", "sharpness", "narrower", "wider"), "layers": [layer]}
    card |= {"scales": scales if card["pretrained"] else None, "clumps": False}


def _upgrade_format_1(card: dict[str, Any], weights: dict[str, Floats]) -> None:
    """Give no weight to the two input planes that were added after the first three, of four channels each."""
    card |= {"architecture": {"widths": card["widths"]}, "calibration": None, "pretrained": True, "halves": False}
    fuse = weights["slem.fuse.weight"]
    weights["slem.fuse.weight"] = np.insert(fuse, [12] * 8, 0, axis=1)
