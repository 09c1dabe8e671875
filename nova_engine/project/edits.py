"""The undo history's bookkeeping. Rows name the edits that added and removed them, so undoing only sets a flag."""

import sqlite3
from collections.abc import Iterable


def begin_edit(connection: sqlite3.Connection, description: str) -> int:
    """Record a new edit and return its id. The edits that were undone can no longer be redone."""
    connection.execute("DELETE FROM edits WHERE undone = 1")
    return connection.execute("INSERT INTO edits (description) VALUES (?)", [description]).lastrowid or 0


def remove_rows(connection: sqlite3.Connection, edit: int, table: str, ids: Iterable[int]) -> int:
    """Mark rows as removed by an edit, and return how many of them were there to remove."""
    query = f"UPDATE {table} SET removed_by = ? WHERE id = ? AND removed_by IS NULL"
    return max(0, connection.executemany(query, [(edit, int(id_)) for id_ in ids]).rowcount)
