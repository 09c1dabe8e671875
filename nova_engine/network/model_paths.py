"""Finding and identifying model files, without importing torch."""

import hashlib
from functools import lru_cache
from importlib.resources import files
from pathlib import Path

from nova_engine.errors import NovaError


def bundled_model() -> Path:
    return Path(str(files("nova_data.resources") / "nova-compact.safetensors"))


def bundled_graph() -> Path:
    return bundled_model().with_suffix(".onnx")


def model_checksum(path: Path) -> str:
    if not path.is_file():
        raise NovaError(f"{path}: there is no such model file.")
    return _checksum(path.resolve(), path.stat().st_mtime_ns, path.stat().st_size)


@lru_cache(64)
def _checksum(path: Path, *_state: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
