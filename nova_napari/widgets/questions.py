"""Small dialogs that ask what a table does not say about itself."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import ComboBox, Container
from qtpy.QtWidgets import QDialog, QDialogButtonBox, QVBoxLayout, QWidget

from nova_napari.widgets.section import note


def ask_for_positions(
    parent: QWidget, file: Path, names: list[str], then: Callable[[tuple[str, str], str], object]
) -> Container[ComboBox]:
    """Ask which columns hold the positions. `then` gets their two names and the kind of coordinates."""
    from nova_engine.label_files.columns import COORDINATES

    choices = [
        ComboBox(label="x, RA or longitude", choices=names),
        ComboBox(label="y, Dec or latitude", choices=names, value=names[min(1, len(names) - 1)]),
        ComboBox(label="Coordinates", choices=[(words, key) for key, words in COORDINATES.items()]),
    ]
    text = f"Which columns of {file.name} hold the positions?"
    return ask(parent, file.name, text, choices, lambda x, y, coordinates: then((x, y), coordinates))


def ask(
    parent: QWidget, title: str, text: str, choices: list[ComboBox], then: Callable[..., object]
) -> Container[ComboBox]:
    """Open a dialog without stopping the event loop, and return its choices. On OK, `then` gets their values."""
    question, dialog = Container(widgets=choices), QDialog(parent)
    dialog.setWindowTitle(title)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    column = QVBoxLayout(dialog)
    for widget in (note(text), question.native, buttons):
        column.addWidget(widget)
    dialog.accepted.connect(lambda: then(*(choice.value for choice in question)))
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
    return question
