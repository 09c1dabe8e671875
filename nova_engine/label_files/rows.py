"""Turning the rows of a table into a project's labels."""

import numpy as np

from nova_engine.errors import NovaError, counted
from nova_engine.geometry.ellipses import Floats, Integers
from nova_engine.label_files.cells import InputTable
from nova_engine.label_files.columns import SHAPE_COLUMNS
from nova_engine.label_files.placing import Placer
from nova_engine.label_files.positions import Positions
from nova_engine.label_files.verdicts import read_classes, read_verdicts
from nova_engine.project.classes import checked_name
from nova_engine.project.labels import Label, Verdict

AUDIT_REASON = "random audit"
"""In a table's column `reason`, it marks an answer that counts towards the model's precision."""


def labels_of(found: Positions, placer: Placer, verdict: Verdict | None, model: str) -> list[Label]:
    """Return the labels of the rows that have a verdict, or raise an error that names the first wrong row.

    `verdict` is for a table that has none. `model` is the checksum of the model that audit answers count for.
    """
    table = found.table
    verdicts, classes = read_verdicts(table, verdict), read_classes(table)
    rows = np.flatnonzero([each is not None for each in verdicts])
    if len(table) and not len(rows):
        raise NovaError("no row has a verdict.")
    shapes = _shapes(table)
    audits = [model if text == AUDIT_REASON else None for text in _texts(table, "reason")]
    automatic = [text.lower() in ("true", "1") for text in _texts(table, "automatic")]
    labels = []
    for part in placer.place(_with_positions(found, rows, placer.notices)):
        image = part.image
        for row, (x, y) in zip(part.rows.tolist(), part.points.tolist(), strict=True):
            given = verdicts[row] or Verdict.SOURCE
            try:
                class_name = checked_name(classes[row]) if classes[row] and given is Verdict.SOURCE else None
                image.check_position(x, y)
                shape = image.checked_shape(*shapes[row]) if part.from_pixels and row in shapes else None
            except NovaError as error:
                raise table.error(row, error) from error
            audit = audits[row] if part.from_pixels else None
            labels.append(Label(image.id, x, y, given, None, shape, audit, class_name, automatic[row]))
    return labels


def _with_positions(found: Positions, rows: Integers, notices: list[str]) -> Integers:
    """Return the rows that have a position. A catalogue may lack some, but in a typed list that is a mistake."""
    placeless = np.ones(len(found), bool)
    if found.pixels is not None:
        placeless &= np.isnan(found.pixels).any(1)
    if found.sky is not None:
        placeless &= np.isnan(found.sky.ra.deg)
    if not placeless[rows].any():
        return rows
    if found.table.kind == "list" or placeless[rows].all():
        row = int(rows[placeless[rows]][0])
        cells = {name: found.table.texts(name)[row] for name in found.columns[0].names}
        empty = [name for name, text in cells.items() if not text]
        written = ", ".join(f"{name} '{text}'" for name, text in cells.items())
        raise found.table.error(row, f"There is no value for {empty[0]}." if empty else f"{written} is no position.")
    notices.append(f"Nova left out {counted(placeless[rows].sum(), 'row')} with no position.")
    return rows[~placeless[rows]]


def _shapes(table: InputTable) -> dict[int, Floats]:
    """Return the axes and the angle in radians of each row that gives an ellipse."""
    shapes = np.full((len(table), 3), np.nan)
    for place, name in enumerate(SHAPE_COLUMNS):
        if column := table.find(name):
            shapes[:, place] = table.numbers(column)
    shapes[:, 2] = np.radians(shapes[:, 2])
    given = ~np.isnan(shapes)
    for row in np.flatnonzero(given.any(1) & ~given.all(1))[:1]:
        raise table.error(int(row), f"There is no value for {SHAPE_COLUMNS[given[row].argmin()]}.")
    return {int(row): shapes[row] for row in np.flatnonzero(given.all(1))}


def _texts(table: InputTable, name: str) -> list[str]:
    return table.texts(column) if (column := table.find(name)) else [""] * len(table)
