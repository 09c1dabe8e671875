"""What the panel's sections share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, PushButton, Widget
from psygnal import SignalInstance
from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QComboBox, QFileDialog, QHBoxLayout, QLabel, QSizePolicy, QVBoxLayout, QWidget

from nova_engine.errors import NovaError
from nova_engine.jobs.job import Job, Result
from nova_engine.project.images import ProjectImage
from nova_engine.project.project import Project
from nova_napari.controller import Controller
from nova_napari.editing import Editor
from nova_napari.notices import refusals_shown
from nova_napari.reviewing import Reviewer

NO_IMAGE = "Open an image first."
FileMode = QFileDialog.FileMode


@dataclass(frozen=True)
class Parts:
    """What the sections show and call."""

    controller: Controller
    editor: Editor
    reviewer: Reviewer


class Section(QWidget):
    """A group of controls that follows the controller while it is in sight."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.controller, self.editor, self.reviewer = parts.controller, parts.editor, parts.reviewer
        self.rows = QVBoxLayout(self)
        self.rows.setContentsMargins(3, 3, 3, 3)
        self.rows.setSpacing(3)
        self.follow(self.controller.changed)

    def follow(self, signal: SignalInstance) -> None:
        signal.connect(self._refresh_if_in_sight)

    def refresh(self) -> None:
        """Bring the controls into line with the controller."""
        raise NotImplementedError

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        super().showEvent(event)
        self._refresh_if_in_sight()

    @refusals_shown()
    def _refresh_if_in_sight(self) -> None:
        if self.isVisible():
            self.refresh()

    @property
    def no_image(self) -> str | None:
        return None if self.controller.frame else NO_IMAGE

    def add_row(self, *widgets: Widget | QWidget | str) -> None:
        """Text becomes a label."""
        row = QHBoxLayout()
        for widget in widgets:
            if isinstance(widget, str):
                widget = QLabel(widget)
                widget.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Preferred)
            row.addWidget(widget.native if isinstance(widget, Widget) else widget)
        self.rows.addLayout(row)

    def ask_for_paths(
        self, title: str, mode: FileMode, then: Callable[[list[Path]], object], file_types: str = ""
    ) -> None:
        """Show a file dialog without stopping the event loop. `AnyFile` asks for a new name."""
        dialog = QFileDialog(self, title, filter=file_types)
        dialog.setFileMode(mode)
        if mode == FileMode.AnyFile:
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.accepted.connect(refusals_shown()(lambda: then([Path(name) for name in dialog.selectedFiles()])))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def ask_for_path(self, title: str, mode: FileMode, then: Callable[[Path], object], file_types: str = "") -> None:
        self.ask_for_paths(title, mode, lambda paths: then(paths[0]), file_types)

    @property
    def project(self) -> Project:
        """The open project. Disable the controls that need one while `no_image` says so."""
        if self.controller.project is None:
            raise NovaError(NO_IMAGE)
        return self.controller.project

    @property
    def image(self) -> ProjectImage:
        """The image on show."""
        if self.controller.image is None:
            raise NovaError(NO_IMAGE)
        return self.controller.image

    def submit(self, job: Job[Result], then: Callable[[Result], object] | None = None) -> None:
        """Run a job in a worker. If it succeeds, `then` gets its result."""
        self.controller.jobs.submit(job, then)


def button(text: str, action: Callable[[], object]) -> PushButton:
    made = PushButton(text=text)
    made.clicked.connect(refusals_shown()(lambda: action()))
    return keyless(made)


def check_box(text: str, action: Callable[[bool], object] = lambda _: None) -> CheckBox:
    made = CheckBox(text=text)
    made.native.clicked.connect(action)
    return keyless(made)


def combo_box(choices: list[tuple[str, Any]], action: Callable[[Any], object] = lambda _: None) -> ComboBox:
    made = ComboBox(choices=choices)
    made.native.activated.connect(lambda _row: action(made.value))
    narrow(made.native)
    return keyless(made)


def narrow(box: QComboBox) -> None:
    """So that a long entry does not widen the panel."""
    box.setMinimumContentsLength(5)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)


def keyless(widget: Any) -> Any:
    """A click on it leaves the keys with the canvas."""
    getattr(widget, "native", widget).setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return widget


def note(text: str = "") -> QLabel:
    """Wrapped plain text, in which a file name is never taken for markup, and which never widens the panel."""
    label = QLabel(text)
    label.setWordWrap(True)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def enable(widget: Widget | QWidget, hindrance: str | None, purpose: str) -> None:
    """A disabled control says why."""
    native = widget.native if isinstance(widget, Widget) else widget
    native.setEnabled(hindrance is None)
    native.setToolTip(hindrance or purpose)
