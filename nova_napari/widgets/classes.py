"""The buttons that give and edit classes, and the table of how well they are learned."""

from collections.abc import Callable
from functools import partial

from astropy.table import Table
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QColorDialog,
    QDialog,
    QGridLayout,
    QHeaderView,
    QInputDialog,
    QPushButton,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
)

from nova_engine.classification.training import Examples
from nova_engine.errors import counted
from nova_engine.project.class_report import confusion_of
from nova_engine.project.classes import KEYS, SourceClass
from nova_napari.background import Background
from nova_napari.notices import refusals_shown
from nova_napari.widgets.section import MenuButton, Parts, Section, keyless, note

_COLUMNS, _SWATCH, _LONGEST_CAPTION = 3, 10, 9
_NO_KEY = "none"


class ClassButtons(Section):
    """A button for each class, which gives it to the selection, the queue's case or the inspected source."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.buttons: dict[str, QPushButton] = {}
        self._classes: list[SourceClass] = []
        self._grid = QGridLayout()
        self._grid.setSpacing(3)
        self.rows.addLayout(self._grid)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.follow(self.reviewer.classifying.changed)

    def refresh(self) -> None:
        classifying = self.reviewer.classifying
        if classifying.classes != self._classes:
            self._classes = classifying.classes
            self._rebuild()
        for name, made in self.buttons.items():
            labels = counted(classifying.counts.get(name, 0), "label")
            made.setToolTip(
                f"Give this class to the selection, or to the source that you last clicked. It has {labels}."
            )

    def _rebuild(self) -> None:
        for old in self.buttons.values():
            self._grid.removeWidget(old)
            old.deleteLater()
        self.buttons = {}
        for place, each in enumerate(self._classes):
            swatch = QPixmap(_SWATCH, _SWATCH)
            swatch.fill(QColor(each.colour))
            caption = each.name if len(each.name) <= _LONGEST_CAPTION else f"{each.name[: _LONGEST_CAPTION - 1]}…"
            made = keyless(
                QPushButton(QIcon(swatch), f"{caption} (key {each.key})".removesuffix(" (key )").replace("&", "&&"))
            )
            made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            made.clicked.connect(refusals_shown()(lambda _checked, name=each.name: self.reviewer.give_class(name)))
            self._grid.addWidget(made, *divmod(place, _COLUMNS))
            self.buttons[each.name] = made


class ClassesSection(Section):
    """The class buttons, with a menu that adds and edits classes."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.classes, self.menu = ClassButtons(parts), MenuButton("Edit classes", self._entries)
        self.menu.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        self.add_row(note("Give the clicked source a class:"), self.menu)
        self.add_row(self.classes)

    def _entries(self) -> dict[str, Callable[[], object] | None]:
        if not self.controller.project:
            return {}
        store = self.project.classes
        every = [each.name for each in store.all()]
        own = [each.name for each in store.all() if not each.is_built_in]

        def of_class(title: str, names: list[str], then: Callable[[str], object]) -> Callable[[], object] | None:
            return partial(self._ask, title, "Class:", names, then) if names else None

        return {
            "Add a class…": partial(self._ask, "Add a class", "Its name:", None, partial(self._edit, store.add)),
            "Rename…": of_class("Rename a class", own, self._rename),
            "Merge into another…": of_class("Merge a class", own, self._merge),
            "Change a colour…": of_class("Change a colour", every, self._recolour),
            "Change a key…": of_class("Change a key", every, self._rekey),
            "Remove…": of_class("Remove a class", own, partial(self._edit, store.remove)),
        }

    def _rename(self, name: str) -> None:
        self._ask("Rename a class", "Its new name:", None, partial(self._edit, self.project.classes.rename, name))

    def _merge(self, name: str) -> None:
        others = [each.name for each in self.project.classes.all() if each.name != name]
        self._ask("Merge a class", "Give its labels to:", others, partial(self._edit, self.project.classes.merge, name))

    def _rekey(self, name: str) -> None:
        store = self.project.classes
        free = sorted(set(KEYS) - {each.key for each in store.all()})
        change = partial(self._edit, store.change, name, None)
        self._ask("Change a key", "Its key:", [*free, _NO_KEY], lambda key: change("" if key == _NO_KEY else key))

    def _recolour(self, name: str) -> None:
        store = self.project.classes
        dialog = QColorDialog(QColor(store.get(name).colour), self)
        self._open(dialog, lambda: self._edit(store.change, name, dialog.currentColor().name()))

    def _ask(self, title: str, label: str, choices: list[str] | None, then: Callable[[str], object]) -> None:
        """Ask for a text, or for one of some choices."""
        dialog = QInputDialog(self)
        dialog.setWindowTitle(title)
        dialog.setLabelText(label)
        if choices:
            dialog.setComboBoxItems(choices)
        self._open(dialog, lambda: then(dialog.textValue()))

    def _open(self, dialog: QDialog, then: Callable[[], object]) -> None:
        dialog.accepted.connect(refusals_shown()(then))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _edit(self, change: Callable[..., object], *arguments: str | None) -> None:
        change(*arguments)
        self.controller.overlays.load_labels()


class ConfusionSection(Section):
    """How the labelled sources are classified when each is left out of the training."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.summary, self.table = note(), keyless(QTableWidget())
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.add_row(self.summary)
        self.add_row(self.table)
        self.table.hide()
        self._background = Background()
        self._examples: Examples | None = None
        self.follow(self.reviewer.classifying.changed)

    def refresh(self) -> None:
        classifying = self.reviewer.classifying
        if not classifying.examples:
            self._background.cancel()
            self.table.hide()
            self.summary.setText("Give a few sources a class, and this shows how well Nova has learned them.")
        elif classifying.examples is not self._examples:
            self._background.run(partial(confusion_of, classifying.examples, list(classifying.colours)), self._show)
        self._examples = classifying.examples

    def _show(self, confusion: Table) -> None:
        labelled, guessed = list(confusion.columns[0]), confusion.colnames[1:]
        self.summary.setText(f"{confusion.meta['summary']} Rows are your labels, and columns are Nova's answers.")
        table = self.table
        table.setRowCount(len(labelled))
        table.setColumnCount(len(guessed))
        table.setVerticalHeaderLabels(labelled)
        table.setHorizontalHeaderLabels(guessed)
        for row, name in enumerate(labelled):
            for column, guess in enumerate(guessed):
                item = QTableWidgetItem(str(count := confusion[guess][row]))
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                if count:
                    item.setBackground(QColor(0, 160, 110, 90) if guess == name else QColor(230, 70, 70, 90))
                table.setItem(row, column, item)
        table.setFixedHeight(table.horizontalHeader().sizeHint().height() + table.verticalHeader().length() + 4)
        table.show()
