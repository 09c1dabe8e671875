"""Labels and areas in the project's database. Each edit is one transaction, and one undo step."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.project.classes import ClassEdit, ClassStore
from nova_engine.project.database import Database
from nova_engine.project.edits import begin_edit, remove_rows
from nova_engine.project.labels import Area, AreaKind, ImageLabels, Label, Square, Verdict

SAME_PLACE = 1.0
"""Within this many pixels on both axes, a new label replaces an old one."""
_SAME_SHAPE = 1e-3
"""Ellipses that differ by less, in pixels and radians, are one ellipse that a label file has rounded."""


@dataclass(frozen=True)
class LabelStore:
    """The labels and areas of one project, with its undo history."""

    database: Database

    def on(self, image: int, near: Square | None = None) -> ImageLabels:
        """Return an image's labels, or only those in the square `near`, with all of its areas."""
        query = "SELECT verdict, class_number, id, automatic, x, y, a, b, theta FROM current_labels WHERE image = ?"
        if near:
            rows = self.database.read(f"{query} AND x BETWEEN ? AND ? AND y BETWEEN ? AND ? ORDER BY +id", image, *near)
        else:
            rows = self.database.read(f"{query} ORDER BY id", image)
        ids, automatic, *columns = np.array([row[2:] for row in rows], float).reshape(-1, 7).T
        names = {number: each.name for number, each in ClassStore(self.database).by_number().items()}
        areas = [
            Area(image, AreaKind(kind), np.array(json.loads(outline), float), id_)
            for id_, kind, outline in self.database.read(
                "SELECT id, kind, outline FROM current_areas WHERE image = ?", image
            )
        ]
        verdicts = np.array([row[0] for row in rows], str)
        class_names = np.array([names.get(row[1], "") for row in rows], str)
        return ImageLabels(ids.astype(int), Ellipses(*columns), verdicts, class_names, automatic > 0, areas)

    def counts(self) -> dict[int, int]:
        """Return the number of labels on each image that has any."""
        return dict(self.database.read("SELECT image, count(*) FROM current_labels GROUP BY image"))

    def count_on(self, image: int) -> int:
        """Return the number of labels on one image."""
        return int(self.database.read("SELECT count(*) FROM current_labels WHERE image = ?", image)[0][0])

    def teaching_images(self, limit: int = -1) -> list[int]:
        """Return the images that Retrain can learn from: those with a source, a rejection or a reviewed area."""
        labelled = "EXISTS (SELECT 1 FROM current_labels WHERE image = outer_image.id AND verdict != 'unsure')"
        reviewed = "id IN (SELECT image FROM current_areas WHERE kind = 'reviewed')"
        query = f"SELECT id FROM images AS outer_image WHERE {labelled} OR {reviewed} LIMIT ?"
        return [image for (image,) in self.database.read(query, limit)]

    def shaped_images(self, limit: int) -> list[int]:
        """Return the images on which the user has set the most ellipses."""
        query = "SELECT image FROM current_labels WHERE a IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC LIMIT ?"
        return [image for (image,) in self.database.read(query, limit)]

    def classified_images(self) -> list[int]:
        """Return the images on which a label has a class."""
        query = "SELECT DISTINCT image FROM current_labels WHERE class_number IS NOT NULL ORDER BY 1"
        return [image for (image,) in self.database.read(query)]

    def has_automatic(self) -> bool:
        """Return whether any of the project's labels was made by Nova."""
        return bool(self.database.read("SELECT 1 FROM current_labels WHERE automatic LIMIT 1"))

    def edits_made(self) -> int:
        """Return the number of edits that could be undone."""
        return int(self.database.read("SELECT count(*) FROM edits WHERE undone = 0")[0][0])

    def audit(self, model: str) -> tuple[int, int]:
        """Return how many of a model's randomly drawn detections were called sources, and how many were rejected."""
        counts = dict(
            self.database.read("SELECT verdict, count(*) FROM current_labels WHERE audit_of = ? GROUP BY 1", model)
        )
        return counts.get("source", 0), counts.get("reject", 0)

    def add(
        self, labels: Iterable[Label], description: str, areas: Iterable[Area] = (), replacing: Iterable[int] = ()
    ) -> int:
        """Store labels and areas as one edit, in place of the labels with the ids `replacing`.

        A label that repeats the verdict at its place keeps the shape and the class given there before, unless it has
        its own. Returns how many labels and areas told something new; if none did, no edit is recorded.
        """
        with self.database.transaction() as connection:
            edit = begin_edit(connection, description)
            remove_rows(connection, edit, "labels", replacing)
            classes = ClassEdit(connection, edit)
            added = sum(_add_label(connection, edit, label, classes) for label in labels)
            added += sum(_add_area(connection, edit, area) for area in areas)
            if not added:
                connection.rollback()
            return added

    def erase(self, labels: Iterable[int], areas: Iterable[int], description: str) -> int:
        """Take away labels and areas by their ids, as one edit, and return how many there were."""
        with self.database.transaction() as connection:
            edit = begin_edit(connection, description)
            erased = remove_rows(connection, edit, "labels", labels) + remove_rows(connection, edit, "areas", areas)
            if not erased:
                connection.rollback()
            return erased

    def undo(self) -> str | None:
        """Take back the last edit, and return its description, or None if there is none."""
        return self._flip("SELECT max(id) FROM edits WHERE undone = 0")

    def redo(self) -> str | None:
        """Put back the edit that was undone last, and return its description, or None if there is none."""
        return self._flip("SELECT min(id) FROM edits WHERE undone = 1")

    def _flip(self, which: str) -> str | None:
        with self.database.transaction() as connection:
            row = connection.execute(f"SELECT id, description FROM edits WHERE id = ({which})").fetchone()
            if row is None:
                return None
            connection.execute("UPDATE edits SET undone = NOT undone WHERE id = ?", row[:1])
            return str(row[1])


class _Row(NamedTuple):
    """What the table of labels holds about a place."""

    verdict: str
    x: float
    y: float
    click_x: float
    click_y: float
    a: float | None
    b: float | None
    theta: float | None
    audit_of: str | None
    class_number: int | None
    automatic: bool

    @property
    def ellipse(self) -> tuple[float | None, ...]:
        """The position and the shape."""
        return self.x, self.y, self.a, self.b, self.theta


_COLUMNS = ", ".join(_Row._fields)
_INSERTION = f"INSERT INTO labels (image, added_by, {_COLUMNS}) VALUES (?, ?{', ?' * len(_Row._fields)})"
# The plus keeps SQLite off the index of removals, in which nearly every label has the same value.
_HERE = "+removed_by IS NULL AND image = ? AND x BETWEEN ? AND ? AND y BETWEEN ? AND ?"


def _add_label(connection: sqlite3.Connection, edit: int, label: Label, classes: ClassEdit) -> bool:
    """Store one label in place of those at its position, and return whether it told anything new."""
    if label.class_name and label.verdict != Verdict.SOURCE:
        raise NovaError(f"Only a source has a class, and this '{label.class_name}' has the verdict '{label.verdict}'.")
    place = label.image, *Square.round(label.x, label.y, SAME_PLACE)
    earlier = [_Row(*row) for row in connection.execute(f"SELECT {_COLUMNS} FROM labels WHERE {_HERE}", place)]
    if label.automatic and not all(old.automatic for old in earlier):
        return False
    number = classes.number_for(label.class_name) if label.class_name else None
    click_x, click_y = label.click or (label.x, label.y)
    a, b, theta = label.shape or (None, None, None)
    new = _Row(label.verdict, label.x, label.y, click_x, click_y, a, b, theta, label.audit_of, number, label.automatic)
    for old in (old for old in earlier if old.verdict == new.verdict):
        if (new := _combined(old, new, classes)) == old:
            return False
    if earlier:
        connection.execute(f"UPDATE labels SET removed_by = ? WHERE {_HERE}", (edit, *place))
    connection.execute(_INSERTION, (label.image, edit, *new))
    return True


def _combined(old: _Row, new: _Row, classes: ClassEdit) -> _Row:
    """Return an earlier label with whatever a new one of the same verdict adds to it."""
    same_shape = new.a is None or all(
        was is not None and now is not None and abs(was - now) <= _SAME_SHAPE
        for was, now in zip(old.ellipse, new.ellipse, strict=True)
    )
    same_class = (
        new.class_number is None or classes.classes.get(old.class_number or 0) == classes.classes[new.class_number]
    )
    return (old if same_shape else new)._replace(
        audit_of=old.audit_of or new.audit_of,
        class_number=(old if same_class else new).class_number,
        automatic=new.automatic,
    )


def _add_area(connection: sqlite3.Connection, edit: int, area: Area) -> bool:
    """Store one area, and return whether it was new."""
    values = area.image, area.kind, json.dumps(area.outline.round(2).tolist())
    if connection.execute("SELECT 1 FROM current_areas WHERE (image, kind, outline) = (?, ?, ?)", values).fetchone():
        return False
    connection.execute("INSERT INTO areas VALUES (NULL, ?, ?, ?, ?, NULL)", (*values, edit))
    return True
