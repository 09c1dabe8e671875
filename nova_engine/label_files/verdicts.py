"""Finding the verdicts and classes of a label table, under whatever heading and in whatever words they are given."""

import re
from unicodedata import normalize

from nova_engine.errors import NovaError, NoVerdictError
from nova_engine.label_files.cells import InputTable
from nova_engine.label_files.columns import column_key
from nova_engine.project.labels import Verdict

_CLEAR_WORDS: dict[str, Verdict | None] = {
    **dict.fromkeys(["source", "real", "accept", "accepted"], Verdict.SOURCE),
    **dict.fromkeys(["reject", "rejected", "bogus", "spurious"], Verdict.REJECT),
    "unsure": Verdict.UNSURE,
    "unreviewed": None,
}
"""These are verdicts under any heading."""
_ANSWERS: dict[str, Verdict | None] = {
    **dict.fromkeys(["yes", "y", "true", "t", "1", "1.0", "1,0", "good", "keep"], Verdict.SOURCE),
    **dict.fromkeys(["no", "n", "false", "f", "0", "0.0", "0,0", "bad"], Verdict.REJECT),
}
"""These are verdicts only under a heading that says which way they point."""
_WORDS = _CLEAR_WORDS | _ANSWERS | {"": None}
_QUEUE_COLUMNS = ("question", "guess")
"""The review queue writes these. They are what Nova asks and thinks, and no answer."""
_ASKS_IF_SOURCE = re.compile(r"(is|my)?(verdicts?|source|real|keep|accept(ed)?|confirmed)")
_MAY_BE_VERDICTS = re.compile(
    r".*(verdict|label|answer|decision|status|vote|review|vett|reject|bogus|spurious|art[ei]fact|fake).*"
    r"|(is)?(good|bad|valid|ok|class|truth|target|result|check(ed)?|use|include|exclude|remove|delete)"
)


def read_verdicts(table: InputTable, given: Verdict | None = None) -> list[Verdict | None]:
    """Return each row's verdict, or None for a row that has none. `given` is for a table with no verdicts.

    Without either, the rows of a catalogue or of a region file are sources, and so are rows that have a class.
    """
    classes = read_classes(table)
    column = table.find("verdict") or _column_of_verdicts(table, given is None)
    default = given or (None if table.kind == "list" else Verdict.SOURCE)
    if column is None:
        if default is None and not any(classes) and len(table):
            raise NoVerdictError("There is no column 'verdict'. Add one, or give one verdict for the whole table.")
        words = [""] * len(table)
    else:
        words = list(map(_word, table.texts(column)))
    # Where the class column mixes in verdicts, as in "star, galaxy, reject", a rejection must not become a class.
    if class_column := _class_column(table):
        in_classes = map(_word, table.texts(class_column))
        words = [
            word or (other if other in _CLEAR_WORDS else "") for word, other in zip(words, in_classes, strict=True)
        ]
    unstated = {"": default if column is None or table.kind == "regions" else None, "unreviewed": given}
    verdicts = []
    for row, (word, class_name) in enumerate(zip(words, classes, strict=True)):
        if word not in _WORDS:
            raise table.error(row, f"The verdict '{word}' is neither 'source' nor 'reject' nor 'unsure'.")
        verdicts.append(_WORDS[word] or unstated[word] or (Verdict.SOURCE if class_name else None))
    return verdicts


def read_classes(table: InputTable) -> list[str]:
    """Return the name of each row's class, or an empty text. Numeric codes and verdicts are no names."""
    if (column := _class_column(table)) is None:
        return [""] * len(table)
    # Nova writes ./ before a name that a spreadsheet would take for a formula.
    names = (re.sub(r"^\./(?=[-=+@])", "", text) for text in table.texts(column))
    return ["" if _word(name) in _WORDS or re.fullmatch(r"[-+\d.]+|nan", name) else name for name in names]


def _word(text: str) -> str:
    return normalize("NFKC", text).lower().rstrip(".")


def _class_column(table: InputTable) -> str | None:
    """Return the column of the user's classes. Beside CLASS_PROB, a column CLASS holds Nova's own guesses."""
    column = table.find("class")
    return None if column == "CLASS" and table.find("CLASS_PROB") else column


def _column_of_verdicts(table: InputTable, refuse_doubtful: bool) -> str | None:
    """Return the column that holds verdicts under another heading. Refuse one whose meaning cannot be told."""
    clear, doubtful = [], []
    for name in table.names:
        key, column = column_key(name), table.data[name]
        suggestive = _ASKS_IF_SOURCE.fullmatch(key) or _MAY_BE_VERDICTS.fullmatch(key)
        if key in _QUEUE_COLUMNS or column.ndim > 1 or (column.dtype.kind not in "OSU" and not suggestive):
            continue
        if not (words := set(map(_word, set(table.texts(name)))) - {""}):
            continue
        rejects = any(_WORDS.get(word) is Verdict.REJECT for word in words)
        if words <= _CLEAR_WORDS.keys() or (_ASKS_IF_SOURCE.fullmatch(key) and (rejects or words <= _WORDS.keys())):
            clear.append(name)
        elif any(_CLEAR_WORDS.get(word) is Verdict.REJECT for word in words):
            clear += [name] * (key != "class" and bool(suggestive or refuse_doubtful))
        elif words <= _WORDS.keys() and (suggestive or words <= {"yes", "no"}) and (rejects or key != "label"):
            doubtful.append(name)
    if len(clear) > 1:
        raise NovaError(f"the columns {' and '.join(clear)} both hold verdicts. Name the one to use 'verdict'.")
    if doubtful and not clear and refuse_doubtful:
        raise NoVerdictError(
            f"the column '{doubtful[0]}' may hold verdicts. Name it 'verdict' if yes, true or 1 means a source,"
            " or else give one verdict for the whole table."
        )
    return clear[0] if clear else None
