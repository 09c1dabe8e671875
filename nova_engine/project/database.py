"""The project's SQLite file. It keeps the rollback journal: WAL suits neither network disks nor copying."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Database:
    """Each use opens its own connection, so threads and processes can share a project, and nothing needs closing."""

    path: Path

    def create(self) -> None:
        schema = (files("nova_engine.project") / "schema.sql").read_text(encoding="utf-8")
        with replacing(self.path) as scratch, closing(sqlite3.connect(scratch)) as connection:
            connection.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")

    def check_format(self) -> None:
        [(version,)] = self.read("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise NovaError(f"{self.path.parent}: this project comes from a newer Nova. Upgrade Nova to open it.")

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
                yield connection
        except sqlite3.DatabaseError as error:
            raise NovaError(f"{self.path}: {error}.") from error
