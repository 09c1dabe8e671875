"""Which model a project uses. Every model that it has trained stays in its folder."""

import hashlib
import uuid
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from nova_engine.errors import NovaError
from nova_engine.project.database import Database


def bundled_model() -> Path:
    return Path(str(files("nova_data.resources") / "nova-compact.safetensors"))


def model_checksum(path: Path) -> str:
    if not path.is_file():
        raise NovaError(f"{path}: there is no such model file.")
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


@dataclass(frozen=True)
class ModelStore:
    database: Database

    @property
    def folder(self) -> Path:
        return self.database.path.parent / "models"

    def trained(self) -> list[Path]:
        """Those that have not been rolled back, oldest first."""
        return [
            self.folder / Path(file).name
            for (file,) in self.database.read("SELECT file FROM models WHERE NOT retired ORDER BY id")
        ]

    def current(self) -> Path:
        return [bundled_model(), *self.trained()][-1]

    def new_path(self) -> Path:
        """Where to write a model, which is not in use until it is adopted."""
        return self.folder / f"{uuid.uuid4().hex[:12]}.safetensors"

    def adopt(self, path: Path) -> None:
        with self.database.transaction() as connection:
            connection.execute("INSERT INTO models (file) VALUES (?)", [path.name])

    def roll_back(self) -> None:
        """Go back to the model that was in use before the current one."""
        with self.database.transaction() as connection:
            last = "SELECT max(id) FROM models WHERE NOT retired"
            if not connection.execute(f"UPDATE models SET retired = 1 WHERE id = ({last})").rowcount:
                raise NovaError("The project uses the bundled model, and there is none before it.")
