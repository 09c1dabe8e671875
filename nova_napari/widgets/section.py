"""What the panel's sections share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, PushButton, Widget
from psygnal import SignalInstance
from qtpy.QtCore import Qt
from qtpy.QtGui import QAction, QShowEvent
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QMenu,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from nova_engine.errors import NovaError
from nova_engine.jobs.job import Job
from nova_engine.project.images import ProjectImage
from nova_engine.project.project import Project
from nova_napari.controller import Controller
from nova_napari.editing import Editor
from nova_napari.measuring import Measuring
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

    @cached_property
    def measuring(self) -> Measuring:
        """The forced photometry of the project's images."""
        return Measuring(self.controller, self.editor)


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
        """Refresh whenever this signal fires while the section is in sight."""
        signal.connect(self._refresh_if_in_sight)

    def refresh(self) -> None:
        """Bring the controls into line with the controller."""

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
        """Add widgets side by side. A text becomes a label."""
        row = QHBoxLayout()
        for widget in widgets:
            if isinstance(widget, str):
                widget = QLabel(widget)
                widget.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Preferred)
            row.addWidget(widget.native if isinstance(widget, Widget) else widget)
        self.rows.addLayout(row)

    def add_form(self, controls: dict[str, Widget]) -> None:
        """Add controls one under another, each after its label."""
        for label, control in controls.items():
            control.label = label
        self.add_row(form := Container(widgets=list(controls.values())))
        form.native.setStyleSheet("QLabel { min-width: 100px }")
        form.margins = (0, 0, 0, 0)
        form.native.layout().setSpacing(2)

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

    def submit[Result](self, job: Job[Result], then: Callable[[Result], object] | None = None) -> None:
        """Run a job in a worker. If it succeeds, `then` gets its result."""
        self.controller.jobs.submit(job, then)


def button(text: str, action: Callable[[], object]) -> PushButton:
    made = PushButton(text=text)
    made.clicked.connect(refusals_shown()(lambda: action()))
    return keyless(made)


class MenuButton(QPushButton):
    """A button with a menu, whose entries are asked for each time that it opens. One with no action is disabled."""

    def __init__(self, text: str, entries: Callable[[], dict[str, Callable[[], object] | None]]) -> None:
        super().__init__(text)
        self.entries, self._menu = entries, QMenu(self)
        self._menu.aboutToShow.connect(self._fill)
        self.setMenu(self._menu)
        self.setStyleSheet("QPushButton { padding-right: 14px } ::menu-indicator { subcontrol-position: right }")
        keyless(self)

    def _fill(self) -> None:
        self._menu.clear()
        for text, action in self.entries().items():
            entry = QAction(text.replace("&", "&&"), self._menu)
            entry.setEnabled(action is not None)
            entry.triggered.connect(refusals_shown()(lambda _checked, action=action: action()))
            self._menu.addAction(entry)


def check_box(text: str, action: Callable[[bool], object] = lambda _: None) -> CheckBox:
    made = CheckBox(text=text)
    made.native.clicked.connect(action)
    return keyless(made)


def combo_box(choices: list[tuple[str, Any]], action: Callable[[Any], object] = lambda _: None) -> ComboBox:
    made = ComboBox(choices=choices)
    made.native.activated.connect(refusals_shown()(lambda _row: action(made.value)))
    narrow(made.native)
    return keyless(made)


def narrow(box: QComboBox) -> None:
    """Keep a long entry from widening the panel."""
    box.setMinimumContentsLength(5)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)


def keyless(widget: Any) -> Any:
    """Make a click on a widget leave the keyboard with the canvas."""
    getattr(widget, "native", widget).setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return widget


def note(text: str = "") -> QLabel:
    """Make a label of wrapped plain text, which never widens the panel nor takes a file name for markup."""
    label = QLabel(text)
    label.setWordWrap(True)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return label


def keep_two_lines(label: QLabel) -> None:
    """Keep room for two lines in a label, so that its neighbours stay where they are when its text changes."""
    if not label.minimumHeight() and label.isVisible():  # Only then has napari's style given it its font and padding.
        text = label.text()
        label.setText("Two\nlines")
        label.setMinimumHeight(label.heightForWidth(label.maximumWidth()))
        label.setText(text)


def enable(widget: Widget | QWidget, hindrance: str | None, purpose: str) -> None:
    """Enable a control with `purpose` as its tooltip, or disable it with a tooltip that says why."""
    native = widget.native if isinstance(widget, Widget) else widget
    native.setEnabled(hindrance is None)
    native.setToolTip(hindrance or purpose)
