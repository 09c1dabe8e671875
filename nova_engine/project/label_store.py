"""Labels and areas in the project's database. Each edit is one transaction, and one undo step."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nova_engine.geometry.ellipses import Ellipses
from nova_engine.project.database import Database
from nova_engine.project.labels import Area, AreaKind, ImageLabels, Label, Square

SAME_PLACE = 1.0
"""Within this many pixels on both axes, a new label replaces an old one."""


@dataclass(frozen=True)
class LabelStore:
    database: Database

    def on(self, image: int, near: Square | None = None) -> ImageLabels:
        """With all its areas. `near` leaves out the labels elsewhere, of which there may be a great many."""
        query = "SELECT verdict, id, x, y, a, b, theta FROM current_labels WHERE image = ?"
        if near:
            rows = self.database.read(f"{query} AND x BETWEEN ? AND ? AND y BETWEEN ? AND ? ORDER BY +id", image, *near)
        else:
            rows = self.database.read(f"{query} ORDER BY id", image)
        ids, *columns = np.array([row[1:] for row in rows], float).reshape(-1, 6).T
        areas = [
            Area(image, AreaKind(kind), np.array(json.loads(outline), float), id_)
            for id_, kind, outline in self.database.read(
                "SELECT id, kind, outline FROM current_areas WHERE image = ?", image
            )
        ]
        verdicts = np.array([row[0] for row in rows], str)
        return ImageLabels(ids.astype(int), Ellipses(*columns), verdicts, areas)

    def counts(self) -> dict[int, int]:
        """The number of labels on each image that has any."""
        return dict(self.database.read("SELECT image, count(*) FROM current_labels GROUP BY image"))

    def count_on(self, image: int) -> int:
        return int(self.database.read("SELECT count(*) FROM current_labels WHERE image = ?", image)[0][0])

    def teaching_images(self, limit: int = -1) -> list[int]:
        """Those with something to learn from: a source, a rejection or a reviewed area."""
        labelled = "EXISTS (SELECT 1 FROM current_labels WHERE image = outer_image.id AND verdict != 'unsure')"
        reviewed = "id IN (SELECT image FROM current_areas WHERE kind = 'reviewed')"
        query = f"SELECT id FROM images AS outer_image WHERE {labelled} OR {reviewed} LIMIT ?"
        return [image for (image,) in self.database.read(query, limit)]

    def shaped_images(self, limit: int) -> list[int]:
        """Those on which the user has set most ellipses."""
        query = "SELECT image FROM current_labels WHERE a IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC LIMIT ?"
        return [image for (image,) in self.database.read(query, limit)]

    def edits_made(self) -> int:
        return int(self.database.read("SELECT count(*) FROM edits WHERE undone = 0")[0][0])

    def audit(self, model: str) -> tuple[int, int]:
        """How many of a model's randomly drawn detections were called sources, and how many were rejected."""
        counts = dict(
            self.database.read("SELECT verdict, count(*) FROM current_labels WHERE audit_of = ? GROUP BY 1", model)
        )
        return counts.get("source", 0), counts.get("reject", 0)

    def add(
        self, labels: Iterable[Label], description: str, areas: Iterable[Area] = (), replacing: Iterable[int] = ()
    ) -> int:
        """Store labels and areas as one edit, and return how many were new. Repeating one changes nothing."""
        with self.database.transaction() as connection:
            edit = _new_edit(connection, description)
            _remove(connection, edit, "labels", replacing)
            added = sum(_add_label(connection, edit, label) for label in labels)
            added += sum(_add_area(connection, edit, area) for area in areas)
            if not added:
                connection.rollback()
            return added

    def erase(self, labels: Iterable[int], areas: Iterable[int], description: str) -> int:
        """Take away labels and areas by their ids, as one edit, and return how many there were."""
        with self.database.transaction() as connection:
            edit = _new_edit(connection, description)
            erased = _remove(connection, edit, "labels", labels) + _remove(connection, edit, "areas", areas)
            if not erased:
                connection.rollback()
            return erased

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


def _new_edit(connection: sqlite3.Connection, description: str) -> Any:
    connection.execute("DELETE FROM edits WHERE undone = 1")
    return connection.execute("INSERT INTO edits (description) VALUES (?)", [description]).lastrowid


def _remove(connection: sqlite3.Connection, edit: int, table: str, ids: Iterable[int]) -> int:
    query = f"UPDATE {table} SET removed_by = ? WHERE id = ? AND removed_by IS NULL"
    return max(0, connection.executemany(query, [(edit, int(id_)) for id_ in ids]).rowcount)


def _add_label(connection: sqlite3.Connection, edit: int, label: Label) -> bool:
    place = label.image, *Square.round(label.x, label.y, SAME_PLACE)
    # The plus keeps SQLite off the index of removals, in which nearly every label has the same value.
    here = "+removed_by IS NULL AND image = ? AND x BETWEEN ? AND ? AND y BETWEEN ? AND ?"
    earlier = connection.execute(f"SELECT verdict, x, y, a, b, theta FROM labels WHERE {here}", place).fetchall()
    for verdict, *ellipse in earlier:
        same_shape = label.shape is None or np.allclose(
            np.array(ellipse, float), (label.x, label.y, *label.shape), 0, 1e-3
        )
        if verdict == label.verdict and same_shape:
            return False
    if earlier:
        connection.execute(f"UPDATE labels SET removed_by = ? WHERE {here}", (edit, *place))
    click = label.click or (label.x, label.y)
    shape = label.shape or (None, None, None)
    values = label.image, label.x, label.y, *click, label.verdict, edit, *shape, label.audit_of
    connection.execute("INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, ?)", values)
    return True


def _add_area(connection: sqlite3.Connection, edit: int, area: Area) -> bool:
    values = area.image, area.kind, json.dumps(area.outline.round(2).tolist())
    if connection.execute("SELECT 1 FROM current_areas WHERE (image, kind, outline) = (?, ?, ?)", values).fetchone():
        return False
    connection.execute("INSERT INTO areas VALUES (NULL, ?, ?, ?, ?, NULL)", (*values, edit))
    return True
