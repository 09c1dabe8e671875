"""What a project remembers besides its labels."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from nova_engine.detection.candidates import SepSettings
from nova_engine.photometry.settings import Photometry
from nova_engine.project.database import Database
from nova_engine.settings import Settings


class ProjectSettings(Settings):
    threshold: float | None = Field(default=None, ge=0, le=1)
    """In place of the model's own."""
    sep: SepSettings = SepSettings()
    photometry: Photometry = Photometry()
    view: dict[str, Any] = {}  # noqa: RUF012
    """Where the panel was left."""


@dataclass(frozen=True)
class SettingsStore:
    database: Database

    def get(self) -> ProjectSettings:
        return ProjectSettings.parse(
            {name: json.loads(value) for name, value in self.database.read("SELECT * FROM settings")}
        )

    def change(self, **changes: Any) -> None:
        values = self.get().replace(**changes).model_dump()
        with self.database.transaction() as connection:
            connection.executemany(
                "REPLACE INTO settings VALUES (?, ?)", [(name, json.dumps(values[name])) for name in changes]
            )
