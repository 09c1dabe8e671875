"""Which model a project uses. Every model that it has trained stays in its folder."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.network.model_paths import bundled_model, model_checksum
from nova_engine.project.database import Database


@dataclass(frozen=True)
class ModelRecord:
    number: int
    """From 1 in the order of training. The bundled model is 0."""
    path: Path
    created: str
    """In UTC."""
    summary: str
    retired: bool

    @property
    def title(self) -> str:
        return f"model {self.number}" if self.number else "the bundled model"

    @property
    def plot(self) -> Path:
        return self.path.with_suffix(".png")


@dataclass(frozen=True)
class ModelStore:
    database: Database

    @property
    def folder(self) -> Path:
        return self.database.path.parent / "models"

    def history(self) -> list[ModelRecord]:
        """The bundled model, and then every trained one, oldest first."""
        rows = self.database.read("SELECT id, file, created, summary, retired FROM models ORDER BY id")
        trained = [
            ModelRecord(id_, self.folder / Path(file).name, created, summary, bool(retired))
            for id_, file, created, summary, retired in rows
        ]
        return [ModelRecord(0, bundled_model(), "", "", False), *trained]

    def in_use(self) -> ModelRecord:
        return [record for record in self.history() if not record.retired][-1]

    def current(self) -> Path:
        return self.in_use().path

    def get(self, number: int) -> ModelRecord:
        history = self.history()
        if not (found := [record for record in history if record.number == number]):
            raise NovaError(f"The project has no model {number}. Its models are 0 to {history[-1].number}.")
        return found[0]

    def new_path(self) -> Path:
        """Where to write a model, which is no part of the project until it is recorded."""
        return self.folder / f"{uuid.uuid4().hex[:12]}.safetensors"

    def record(self, path: Path, summary: str, use: bool) -> None:
        with self.database.transaction() as connection:
            connection.execute(
                "INSERT INTO models (file, summary, retired) VALUES (?, ?, ?)", (path.name, summary, not use)
            )

    def use(self, number: int) -> None:
        model_checksum(self.get(number).path)
        with self.database.transaction() as connection:
            connection.execute("UPDATE models SET retired = id > ?1 WHERE id >= ?1", [number])

    def roll_back(self) -> None:
        """Go back to the model that was in use before the current one."""
        with self.database.transaction() as connection:
            last = "SELECT max(id) FROM models WHERE NOT retired"
            if not connection.execute(f"UPDATE models SET retired = 1 WHERE id = ({last})").rowcount:
                raise NovaError("The project uses the bundled model, and there is none before it.")

    def export(self, path: str | Path, number: int | None = None) -> None:
        """Copy a model, by default the one in use, to a file of its own."""
        if Path(path).exists() and Path(path).suffix != ".safetensors":
            raise NovaError(f"{path} exists, and is no model file. Choose another name.")
        self._copy((self.in_use() if number is None else self.get(number)).path, Path(path))

    def take_in(self, path: Path) -> None:
        """Use a copy of a model file from elsewhere."""
        self._copy(path, copy := self.new_path())
        self.record(copy, f"Imported from {path.name}.", use=True)

    @staticmethod
    def _copy(source: Path, target: Path) -> None:
        with replacing(target) as scratch:
            scratch.write_bytes(source.read_bytes())
