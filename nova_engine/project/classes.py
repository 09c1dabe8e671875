"""A project's classes of source. Each change to them is one undo step, in the same history as the labels."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace

from nova_engine.errors import NovaError
from nova_engine.project.database import Database
from nova_engine.project.edits import begin_edit

KEYS = "123456789"
"""The keys that can give a class in the panel. Its letters are taken by other actions."""
COLOURS = ("#00e0b0", "#ff9f40", "#ff6ee6", "#8fd8ff", "#a6f04d", "#ffffff", "#c98b5a", "#3fae5a", "#ffd9b8")
"""The colours that new classes get in turn. They are light, so that they show against the night sky."""
LONGEST_NAME = 40
"""A longer text in a class column is a remark, and would not fit in the panel."""
MOST_CLASSES = 50
"""A table with more names than this in its class column holds something else there, such as identifiers."""
_CURRENT = "SELECT number, name, colour, key FROM current_classes ORDER BY number"


@dataclass(frozen=True)
class SourceClass:
    """A kind of source, with the colour (#rrggbb) of its outlines and the key that gives it. The key may be empty."""

    name: str
    colour: str
    key: str

    @property
    def is_built_in(self) -> bool:
        """Whether this is star or galaxy, which Nova tells apart without labels."""
        return any(self.name == each.name for each in _BUILT_IN.values())


_BUILT_IN = {1: SourceClass("star", COLOURS[0], KEYS[0]), 2: SourceClass("galaxy", COLOURS[1], KEYS[1])}


@dataclass(frozen=True)
class ClassStore:
    """The classes of one project. Names are matched in any case."""

    database: Database

    def all(self) -> list[SourceClass]:
        """Return star, galaxy, and then the user's classes from the oldest."""
        return list(dict.fromkeys(self.by_number().values()))

    def by_number(self) -> dict[int, SourceClass]:
        """Return the class of each number that labels use. Merged classes have several numbers."""
        return _with_built_in(self.database.read(_CURRENT))

    def counts(self) -> dict[str, int]:
        """Return how many labels each class has, by its name."""
        classes = self.by_number()
        counts = {each.name: 0 for each in classes.values()}
        query = "SELECT class_number, count(*) FROM current_labels WHERE class_number IS NOT NULL GROUP BY 1"
        for number, count in self.database.read(query):
            if number in classes:
                counts[classes[number].name] += count
        return counts

    def get(self, name: str) -> SourceClass:
        """Return the class with this name, or raise NovaError if there is none."""
        return _existing(self.by_number(), name)

    def add(self, name: str, colour: str | None = None, key: str | None = None) -> SourceClass:
        """Add a class.

        Parameters
        ----------
        name : str
            Up to 40 characters, as it is to appear in a catalogue's CLASS column.
        colour : str, optional
            As #rrggbb. The default is a colour that no other class has.
        key : str, optional
            A digit from 1 to 9, or "" for none. The default is the first free digit.

        Returns
        -------
        SourceClass
            The new class.
        """
        with self._edit(f"new class {name}") as edit:
            if existing := _named(edit.classes, name):
                raise NovaError(f"The project has a class '{existing.name}' already.")
            return edit.classes[edit.add(name, colour, key)]

    def change(self, name: str, colour: str | None = None, key: str | None = None) -> None:
        """Give a class another colour (#rrggbb) or another key (a digit, or "" for none)."""
        with self._edit(f"change of class {name}") as edit:
            old = _existing(edit.classes, name)
            edit.replace(old, edit.styled(old, colour, key))

    def rename(self, name: str, new_name: str) -> None:
        """Give one of the user's classes another name. Its labels follow it."""
        with self._edit(f"renaming of {name} to {new_name}") as edit:
            old = _users_own(edit.classes, name, "renamed")
            if (other := _named(edit.classes, new_name)) and other != old:
                raise NovaError(f"The project has a class '{other.name}' already. Merge the two, or use another name.")
            edit.replace(old, replace(old, name=checked_name(new_name)))

    def merge(self, name: str, into: str) -> None:
        """Give all the labels of one of the user's classes to the class `into`, and drop the first class."""
        with self._edit(f"merging of {name} into {into}") as edit:
            old, target = _users_own(edit.classes, name, "merged into another"), _existing(edit.classes, into)
            if old == target:
                raise NovaError(f"The class '{old.name}' cannot be merged into itself.")
            edit.replace(old, target)

    def remove(self, name: str) -> None:
        """Drop one of the user's classes. Its labels stay, as marked sources with no class."""
        with self._edit(f"removal of class {name}") as edit:
            edit.replace(_users_own(edit.classes, name, "removed"), None)

    @contextmanager
    def _edit(self, description: str) -> Iterator[ClassEdit]:
        with self.database.transaction() as connection:
            yield ClassEdit(connection, begin_edit(connection, description))


class ClassEdit:
    """Changes the classes as part of an edit that is in progress."""

    def __init__(self, connection: sqlite3.Connection, edit: int) -> None:
        self._connection, self._edit = connection, edit
        self.classes = _with_built_in(connection.execute(_CURRENT).fetchall())

    def number_for(self, name: str) -> int:
        """Return the number of the class with this name, adding the class if it is new."""
        found = _named(self.classes, name)
        return next((number for number, each in self.classes.items() if each == found), 0) or self.add(name)

    def add(self, name: str, colour: str | None = None, key: str | None = None) -> int:
        """Add a class, and return its number."""
        others = set(self.classes.values())
        if len(others) >= MOST_CLASSES:
            raise NovaError(f"A project can have {MOST_CLASSES} classes, and '{name}' would be one more.")
        free_colour = min(COLOURS, key=[each.colour for each in others].count)
        free_key = min(set(KEYS) - {each.key for each in others}, default="")
        new = self.styled(SourceClass(checked_name(name), free_colour, free_key), colour, key)
        # The number of a removed class is not used again, since labels still refer to it.
        [(highest,)] = self._connection.execute("SELECT coalesce(max(number), 0) FROM classes")
        self._insert(number := max(highest, *_BUILT_IN) + 1, new)
        return int(number)

    def styled(self, old: SourceClass, colour: str | None, key: str | None) -> SourceClass:
        """Return a class with another colour or key, once they have been checked."""
        if colour is not None and not re.fullmatch("#[0-9a-fA-F]{6}", colour):
            raise NovaError(f"A colour is written as #rrggbb, such as #ff8800, and '{colour}' is not.")
        key = old.key if key is None else str(key)
        if key not in ("", *KEYS):
            raise NovaError(f"A class's key is a digit from 1 to 9, and '{key}' is not.")
        for other in self.classes.values():
            if key and other.key == key and other.name != old.name:
                raise NovaError(f"The key {key} belongs to the class '{other.name}'.")
        return SourceClass(old.name, (colour or old.colour).lower(), key)

    def replace(self, old: SourceClass, new: SourceClass | None) -> None:
        """Put a new version of a class, or nothing, in the place of the old one under each of its numbers."""
        for number in [number for number, each in self.classes.items() if each == old]:
            removal = "UPDATE classes SET removed_by = ? WHERE number = ? AND removed_by IS NULL"
            self._connection.execute(removal, (self._edit, number))
            del self.classes[number]
            if new:
                self._insert(number, new)

    def _insert(self, number: int, new: SourceClass) -> None:
        insertion = "INSERT INTO classes (number, name, colour, key, added_by) VALUES (?, ?, ?, ?, ?)"
        self._connection.execute(insertion, (number, *astuple(new), self._edit))
        self.classes[number] = new


def checked_name(name: str) -> str:
    """Return a class's name with single spaces, or raise NovaError if it cannot be one."""
    name = " ".join(name.split())
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise NovaError(f"A class's name has 1 to {LONGEST_NAME} printable characters, and {name[:60]!r} has not.")
    return name


def _with_built_in(rows: list[tuple[int, str, str, str]]) -> dict[int, SourceClass]:
    return _BUILT_IN | {number: SourceClass(*values) for number, *values in rows}


def _named(classes: dict[int, SourceClass], name: str) -> SourceClass | None:
    wanted = " ".join(name.split()).casefold()
    return next((each for each in classes.values() if each.name.casefold() == wanted), None)


def _existing(classes: dict[int, SourceClass], name: str) -> SourceClass:
    if not (found := _named(classes, name)):
        names = ", ".join(dict.fromkeys(each.name for each in classes.values()))
        raise NovaError(f"The project has no class '{name}'. Its classes are {names}.")
    return found


def _users_own(classes: dict[int, SourceClass], name: str, action: str) -> SourceClass:
    if (found := _existing(classes, name)).is_built_in:
        raise NovaError(f"The class '{found.name}' is one of Nova's own, and cannot be {action}.")
    return found
