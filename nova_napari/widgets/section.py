"""What the panel's sections share."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import PushButton, Widget
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QGroupBox, QHBoxLayout, QLabel, QSizePolicy, QVBoxLayout, QWidget

from nova_napari.controller import Controller

NO_IMAGE = "Open an image first."


class Section(QGroupBox):
    """A titled group of controls that follows the controller."""

    def __init__(self, title: str, controller: Controller) -> None:
        super().__init__(title)
        self.controller = controller
        self._rows = QVBoxLayout(self)
        self._rows.setContentsMargins(6, 4, 6, 4)
        self._rows.setSpacing(3)
        controller.changed.connect(self.refresh)

    def refresh(self) -> None:
        """Bring the controls into line with the controller."""
        raise NotImplementedError

    def add_row(self, *widgets: Widget | QWidget) -> None:
        row = QHBoxLayout()
        for widget in widgets:
            row.addWidget(widget.native if isinstance(widget, Widget) else widget)
        self._rows.addLayout(row)

    def ask_for_paths(
        self, title: str, mode: QFileDialog.FileMode, then: Callable[[list[Path]], None], file_types: str = ""
    ) -> None:
        """Show a file dialog without stopping the event loop. `AnyFile` asks for a new name."""
        dialog = QFileDialog(self, title, filter=file_types)
        dialog.setFileMode(mode)
        if mode == QFileDialog.FileMode.AnyFile:
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.accepted.connect(lambda: then([Path(name) for name in dialog.selectedFiles()]))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()


def button(text: str, action: Callable[[], None]) -> PushButton:
    made = PushButton(text=text)
    made.clicked.connect(lambda: action())
    return made


def note() -> QLabel:
    """Wrapped plain text, in which a file name is never taken for markup, and which never widens the panel."""
    label = QLabel()
    label.setWordWrap(True)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def enable(widget: Widget, hindrance: str | None, purpose: str) -> None:
    """A disabled control says why."""
    widget.enabled, widget.tooltip = hindrance is None, hindrance or purpose
