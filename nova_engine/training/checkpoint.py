"""The state of a long run on disk, from which it goes on exactly as if it had never stopped."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: dict[str, Any]
    """All that decides the run's course. A checkpoint of another run is refused."""
    parts: dict[str, Stateful]

    def resume(self) -> int:
        """Restore the parts if there is a checkpoint, and return the number of steps that are done."""
        if not self.path.exists():
            return 0
        try:
            saved = torch.load(self.path, map_location="cpu", weights_only=True)
            differing = [name for name in self.run if saved["run"].get(name) != self.run[name]]
            if differing:
                raise NovaError(f"{self.path} is of a run with another {differing[0]}. Use the same, or delete it.")
            for name, part in self.parts.items():
                part.load_state_dict(saved[name])
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
            raise NovaError(f"{self.path} is not a checkpoint of this version of Nova. Delete it.") from error
        return int(saved["done"])

    def save(self, done: int) -> None:
        state = {name: part.state_dict() for name, part in self.parts.items()}
        with replacing(self.path) as scratch:
            torch.save(state | {"run": self.run, "done": done}, scratch)
