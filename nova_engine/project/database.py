"""The project's SQLite file. It keeps the rollback journal, since WAL suits neither network disks nor copying."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError

FORMAT_VERSION = 3
LOCK_SECONDS = 600
"""How long a click waits for another writer. The largest import that Nova allows writes for a minute or two."""
write_refusal: ContextVar[str] = ContextVar("write_refusal", default="")
"""While this is set, the thread's transactions are refused with this message. The window sets it during an import, so
that it does not freeze while it waits for the lock."""


@dataclass(frozen=True)
class Database:
    """Each use opens its own connection, so threads and processes can share a project, and nothing needs closing."""

    path: Path

    @contextmanager
    def creating(self) -> Iterator[Self]:
        """Give a new database to fill. It takes its place only when the block ends, so a kill leaves no project."""
        with replacing(self.path) as scratch:
            with closing(sqlite3.connect(scratch, isolation_level=None)) as connection:
                connection.execute("BEGIN")
                _create_tables(connection)
                connection.commit()
            yield type(self)(scratch)

    def open(self) -> None:
        """Refuse a newer format, and bring an older one up to date."""
        with _connect(self.path) as connection:
            version = _version(connection)
        if version > FORMAT_VERSION:
            raise NovaError(f"{self.path.parent}: this project comes from a newer Nova. Upgrade Nova to open it.")
        if version < 1:
            raise NovaError(f"{self.path} is not the database of a Nova project.")
        if version < FORMAT_VERSION and self._is_writable:
            _upgrade(self.path)

    def read(self, query: str, *values: object) -> list[Any]:
        """Return the rows of one query."""
        with self._reading() as connection:
            return connection.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Give a connection whose changes are all on disk when the block ends, or else none is."""
        if reason := write_refusal.get():
            raise NovaError(reason)
        with _connect(self.path) as connection, connection:
            if not self._is_writable:
                raise NovaError(f"{self.path.parent} is read-only. To change the project, copy it and open the copy.")
            # Readers are shut out from the moment that SQLite writes to the file, so it must not before the commit.
            connection.execute("PRAGMA cache_spill = OFF")
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy, even while another process writes."""
        with self._reading() as connection, replacing(path) as scratch, closing(sqlite3.connect(scratch)) as copy:
            connection.backup(copy)

    @property
    def _is_writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """Connect to the file, or to an upgraded copy if it has an older format and cannot be changed."""
        with _connect(self.path) as connection:
            if _version(connection) >= FORMAT_VERSION:
                yield connection
                return
        folder = _upgraded_copy(self.path, self.path.stat().st_mtime_ns)
        with _connect(Path(folder.name, self.path.name)) as connection:
            yield connection


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.is_file():
        raise NovaError(f"{path.parent} is not a Nova project: it has no {path.name}.")
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None)) as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA trusted_schema = OFF")  # The file may be someone else's.
            yield connection
    except sqlite3.DatabaseError as error:
        raise NovaError(f"{path}: {error}.") from error


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


@lru_cache(8)
def _upgraded_copy(path: Path, _modified: int) -> TemporaryDirectory[str]:
    """Return a folder with a copy in today's format. It is deleted when it leaves this cache, or at exit."""
    folder = TemporaryDirectory(prefix="nova-")
    with _connect(path) as connection, closing(sqlite3.connect(Path(folder.name, path.name))) as copy:
        connection.backup(copy)
    _upgrade(Path(folder.name, path.name))
    return folder


def _create_tables(connection: sqlite3.Connection) -> None:
    """Run the schema statement by statement, since `executescript` would end the transaction."""
    for statement in (files("nova_engine.project") / "schema.sql").read_text(encoding="utf-8").split(";\n"):
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _upgrade(path: Path) -> None:
    with _connect(path) as connection, connection:
        connection.execute("PRAGMA foreign_keys = OFF")
        connection.execute("BEGIN IMMEDIATE")
        if _version(connection) < FORMAT_VERSION:  # Another process may have been first.
            _rebuild(connection)


def _rebuild(connection: sqlite3.Connection) -> None:
    """Copy the rows into new tables as they are, since each format has only added tables and columns."""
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
