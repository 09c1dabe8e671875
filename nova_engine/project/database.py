"""The project's SQLite file. It keeps the rollback journal: WAL suits neither network disks nor copying."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Database:
    """Each use opens its own connection, so threads and processes can share a project, and nothing needs closing."""

    path: Path

    def create(self) -> None:
        with replacing(self.path) as scratch, closing(sqlite3.connect(scratch, isolation_level=None)) as connection:
            connection.execute("BEGIN")
            _create_tables(connection)
            connection.commit()

    def open(self) -> None:
        """Refuse a newer format, and bring an older one up to date."""
        [(version,)] = self.read("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise NovaError(f"{self.path.parent}: this project comes from a newer Nova. Upgrade Nova to open it.")
        if version < 1:
            raise NovaError(f"{self.path} is not the database of a Nova project.")
        if version < FORMAT_VERSION:
            if not os.access(self.path.parent, os.W_OK):
                raise NovaError(f"{self.path.parent} needs an upgrade, and is read-only. Copy it, and open the copy.")
            with self._connection() as connection, connection:
                connection.execute("PRAGMA foreign_keys = OFF")
                connection.execute("BEGIN IMMEDIATE")
                _upgrade(connection)

    def read(self, query: str, *values: object) -> list[Any]:
        with self._connection() as connection:
            return connection.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Everything in the block is on disk when it ends, or nothing is."""
        with self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def copy_to(self, path: Path) -> None:
        with self._connection() as connection, replacing(path) as scratch, closing(sqlite3.connect(scratch)) as copy:
            connection.backup(copy)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise NovaError(f"{self.path.parent} is not a Nova project: it has no {self.path.name}.")
        try:
            with closing(sqlite3.connect(self.path, timeout=10, isolation_level=None)) as connection:
                connection.execute("PRAGMA foreign_keys = ON")
                connection.execute("PRAGMA trusted_schema = OFF")  # The file may be someone else's.
                yield connection
        except sqlite3.DatabaseError as error:
            raise NovaError(f"{self.path}: {error}.") from error


def _create_tables(connection: sqlite3.Connection) -> None:
    """Statement by statement, since `executescript` would end the transaction."""
    for statement in (files("nova_engine.project") / "schema.sql").read_text(encoding="utf-8").split(";\n"):
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _upgrade(connection: sqlite3.Connection) -> None:
    """Each format has only added tables and columns, so the rows are copied into new tables as they are."""
    objects = connection.execute("SELECT type, name FROM sqlite_schema WHERE name NOT LIKE 'sqlite%'").fetchall()
    if not all(name.isidentifier() for _, name in objects):
        raise sqlite3.DatabaseError("it holds tables that are not Nova's")
    tables = [name for kind, name in objects if kind == "table"]
    for kind, name in sorted(objects, key=lambda entry: entry[0] == "table"):
        connection.execute(f"ALTER TABLE {name} RENAME TO old_{name}" if kind == "table" else f"DROP {kind} {name}")
    _create_tables(connection)
    for table in tables:
        old, new = (
            {row[1] for row in connection.execute(f"PRAGMA table_info({name})")} for name in (f"old_{table}", table)
        )
        columns = ", ".join(old & new)
        connection.execute(f"INSERT INTO {table} ({columns}) SELECT {columns} FROM old_{table}")
        connection.execute(f"DROP TABLE old_{table}")
