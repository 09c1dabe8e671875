"""The user's verdicts. They belong to positions, so they outlive any model. Each edit is one undo step."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.project.database import Database

SAME_PLACE = 1.0
"""Within this many pixels on both axes, a new label replaces an old one."""


class Verdict(StrEnum):
    SOURCE = "source"
    REJECT = "reject"

    @classmethod
    def parse(cls, text: str) -> "Verdict":
        if text.lower() not in list(cls):
            raise NovaError(f"The verdict '{text}' is neither 'source' nor 'reject'.")
        return cls(text.lower())


@dataclass(frozen=True)
class Label:
    """`click` is where the user pointed, if the label was snapped from there to (`x`, `y`)."""

    image: int
    x: float
    y: float
    verdict: Verdict
    click: tuple[float, float] | None = None


@dataclass(frozen=True)
class ImageLabels:
    """The labels of one image, as rows of 0-based (x, y)."""

    points: Floats
    is_source: Mask

    @property
    def sources(self) -> Floats:
        return self.points[self.is_source]

    @property
    def rejections(self) -> Floats:
        return self.points[~self.is_source]


@dataclass(frozen=True)
class LabelStore:
    database: Database

    def on(self, image: int) -> ImageLabels:
        rows = self.database.read(
            "SELECT x, y, verdict = 'source' FROM current_labels WHERE image = ? ORDER BY id", image
        )
        table = np.array(rows, float).reshape(-1, 3)
        return ImageLabels(table[:, :2], table[:, 2] == 1)

    def counts(self) -> dict[int, int]:
        """The number of labels on each image that has any."""
        return dict(self.database.read("SELECT image, count(*) FROM current_labels GROUP BY image"))

    def add(self, labels: Iterable[Label], description: str) -> int:
        """Store labels as one edit, and return how many were new. Repeating a label changes nothing."""
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM edits WHERE undone = 1")
            edit = connection.execute("INSERT INTO edits (description) VALUES (?)", [description]).lastrowid
            added = 0
            for label in labels:
                place = (
                    label.image,
                    label.x - SAME_PLACE,
                    label.x + SAME_PLACE,
                    label.y - SAME_PLACE,
                    label.y + SAME_PLACE,
                )
                here = "removed_by IS NULL AND image = ? AND x BETWEEN ? AND ? AND y BETWEEN ? AND ?"
                if connection.execute(
                    f"SELECT 1 FROM labels WHERE {here} AND verdict = ?", (*place, label.verdict)
                ).fetchone():
                    continue
                connection.execute(f"UPDATE labels SET removed_by = ? WHERE {here}", (edit, *place))
                connection.execute(
                    "INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL)",
                    (label.image, label.x, label.y, *(label.click or (label.x, label.y)), label.verdict, edit),
                )
                added += 1
            if not added:
                connection.rollback()
            return added

    def undo(self) -> str | None:
        """Take back the last edit, and return its description, or None if there is none."""
        return self._flip("SELECT max(id) FROM edits WHERE undone = 0")

    def redo(self) -> str | None:
        """Put back the edit that was undone last. A new edit ends the chance."""
        return self._flip("SELECT min(id) FROM edits WHERE undone = 1")

    def _flip(self, which: str) -> str | None:
        with self.database.transaction() as connection:
            row = connection.execute(f"SELECT id, description FROM edits WHERE id = ({which})").fetchone()
            if row is None:
                return None
            connection.execute("UPDATE edits SET undone = NOT undone WHERE id = ?", row[:1])
            return str(row[1])
