"""Which model a project uses, and which one Retrain starts from. Every model stays in the project's folder."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.network.model_paths import bundled_model, model_checksum
from nova_engine.project.database import Database
from nova_engine.project.retrain_report import RetrainReport


@dataclass(frozen=True)
class ModelRecord:
    """One model in a project's history.

    Attributes
    ----------
    number : int
        Counts from 1 in the order of training or import. The bundled model is 0.
    path : Path
        The model file.
    created : str
        The date and time, in UTC.
    summary : str
        How it compared with the model before it, or where it was imported from.
    retired : bool
        Whether it was refused by Retrain's test, or the user has gone back to an earlier model.
    chosen_as_base : bool
        Whether the user has made it a starting point for Retrain.
    """

    number: int
    path: Path
    created: str
    summary: str
    retired: bool
    chosen_as_base: bool

    @property
    def title(self) -> str:
        """The model's name in a sentence."""
        return f"model {self.number}" if self.number else "the bundled model"

    def report(self) -> RetrainReport | None:
        """Return the report of the Retrain that made this model, or None if it has no readable one."""
        try:
            return RetrainReport.model_validate_json(_report_path(self.path).read_bytes())
        except OSError, ValidationError:
            return None


@dataclass(frozen=True)
class ModelStore:
    """The models of one project."""

    database: Database

    @property
    def folder(self) -> Path:
        """The folder that holds the model files."""
        return self.database.path.parent / "models"

    def history(self) -> list[ModelRecord]:
        """Return the bundled model, and then every other one, oldest first."""
        rows = self.database.read("SELECT id, file, created, summary, retired, base FROM models ORDER BY id")
        others = [
            ModelRecord(number, self.folder / Path(file).name, created, summary, bool(retired), bool(base))
            for number, file, created, summary, retired, base in rows
        ]
        return [ModelRecord(0, bundled_model(), "", "", retired=False, chosen_as_base=True), *others]

    def in_use(self) -> ModelRecord:
        """Return the model that the project detects with."""
        return [record for record in self.history() if not record.retired][-1]

    def base(self) -> ModelRecord:
        """Return the model that Retrain starts from. Going back to before a base also restores the earlier base."""
        return [record for record in self.history() if record.chosen_as_base and not record.retired][-1]

    def current(self) -> Path:
        """Return the file of the model in use."""
        return self.in_use().path

    def get(self, number: int) -> ModelRecord:
        """Return the model with this number, which is 0 for the bundled one."""
        history = self.history()
        if not (found := [record for record in history if record.number == number]):
            raise NovaError(f"The project has no model {number}. Its models are 0 to {history[-1].number}.")
        return found[0]

    def new_path(self) -> Path:
        """Return a path for a new model file, which is no part of the project until it is recorded."""
        return self.folder / f"{uuid.uuid4().hex[:12]}.safetensors"

    def record(self, path: Path, summary: str, use: bool, as_base: bool = False) -> None:
        """Add a file in the project's folder of models to the history."""
        with self.database.transaction() as connection:
            connection.execute(
                "INSERT INTO models (file, summary, retired, base) VALUES (?, ?, ?, ?)",
                (path.name, summary, not use, as_base),
            )

    def record_retrained(self, path: Path, report: RetrainReport) -> None:
        """Add a retrained model with its report, and use it unless the report refuses it."""
        with replacing(_report_path(path)) as scratch:
            scratch.write_text(report.model_dump_json(), encoding="utf-8")
        self.record(path, report.summary, use=not report.refusal)

    def use(self, number: int) -> None:
        """Detect with the model that has this number."""
        model_checksum(self.get(number).path)
        with self.database.transaction() as connection:
            connection.execute("UPDATE models SET retired = id > ?1 WHERE id >= ?1", [number])

    def set_base(self, number: int) -> None:
        """Make Retrain start from the model with this number. If it is newer than the model in use, use it too."""
        model_checksum(self.get(number).path)
        with self.database.transaction() as connection:
            connection.execute(
                "UPDATE models SET base = id = ?1, retired = retired AND id > ?1 WHERE id >= ?1", [number]
            )

    def roll_back(self) -> None:
        """Go back to the model that was in use before the current one."""
        with self.database.transaction() as connection:
            last = "SELECT max(id) FROM models WHERE NOT retired"
            if not connection.execute(f"UPDATE models SET retired = 1 WHERE id = ({last})").rowcount:
                raise NovaError("The project uses the bundled model, and there is none before it.")

    def export(self, path: str | Path, number: int | None = None) -> None:
        """Copy a model to a file of its own.

        Parameters
        ----------
        path : path
            The new file. An existing file is replaced only if its name ends in `.safetensors`.
        number : int, optional
            Which model to copy. By default it is the one in use.
        """
        if Path(path).exists() and Path(path).suffix != ".safetensors":
            raise NovaError(f"{path} exists, and is no model file. Choose another name.")
        _copy((self.in_use() if number is None else self.get(number)).path, Path(path))

    def take_in(self, path: Path) -> None:
        """Copy a model file into the project, use it, and make it the base so that Retrain keeps what it knows."""
        _copy(path, copy := self.new_path())
        self.record(copy, f"Imported from {path.name}.", use=True, as_base=True)


def _report_path(model: Path) -> Path:
    return model.with_suffix(".json")


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as scratch:
        scratch.write_bytes(source.read_bytes())
