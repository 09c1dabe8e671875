"""The head of the panel: opening and saving, the image on show, and the next step."""

from collections.abc import Callable
from html import escape
from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, Qt
from qtpy.QtWidgets import QComboBox, QListView

from nova_engine.display.quadrants import FOUR_QUADRANTS
from nova_engine.errors import counted
from nova_engine.jobs.job import Lane
from nova_engine.project.images import ProjectImage
from nova_napari import stepping, workspace
from nova_napari.controller import Controller
from nova_napari.widgets.label_files import LabelFiles
from nova_napari.widgets.opening import Opening
from nova_napari.widgets.section import FileMode, MenuButton, Parts, Section, button, enable, keyless, narrow

_LONGEST_NAME = 28
"""In characters. A longer name loses its middle, so that the count of labels stays in sight."""


class _ImageList(QAbstractListModel):
    """Labels are counted only for the rows in sight, so a project of any size opens at once."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.images: list[ProjectImage] = []

    def rowCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(self.images)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        project = self._controller.project
        if role != Qt.ItemDataRole.DisplayRole or not project or not 0 <= index.row() < len(self.images):
            return None
        image = self.images[index.row()]
        finished = sum(map(image.is_done, FOUR_QUADRANTS))
        progress = {0: "", len(FOUR_QUADRANTS): ", finished"}.get(finished, f", {finished}/4 finished")
        labels = self._controller.overlays.labels if image == self._controller.image else None
        count = len(labels.ids) if labels else project.labels.count_on(image.id)
        half = _LONGEST_NAME // 2
        name = image.name if len(image.name) <= _LONGEST_NAME else f"{image.name[:half]}…{image.name[-half:]}"
        return f"{name}  ·  {counted(count, 'label')}{progress}"

    def follow(self) -> None:
        if self.images is not self._controller.images:
            self.beginResetModel()
            self.images = self._controller.images
            self.endResetModel()


class ImagesSection(Section):
    """Holds the menus, undo and redo, and the list of the project's images."""

    def __init__(self, parts: Parts, toggle_table: Callable[[], None]) -> None:
        super().__init__(parts)
        controller = self.controller
        self.opening, self.label_files = Opening(self), LabelFiles(self)
        self.open = MenuButton("Open", self.opening.actions)
        self.project_menu = MenuButton("Project", self._project_actions)
        self.chooser, self._list = keyless(QComboBox()), _ImageList(controller)
        narrow(self.chooser)
        self.chooser.setView(view := QListView())
        view.setUniformItemSizes(True)
        self.chooser.setModel(self._list)
        self.chooser.activated.connect(lambda row: stepping.switch_to(controller, self._list.images[row]))
        self.undo, self.redo = button("Undo", self.editor.undo), button("Redo", self.editor.redo)
        self.table = button("Table and plot", toggle_table)
        self.add_row(self.open, self.project_menu, self.undo, self.redo, self.table)
        self.add_row(self.chooser)

    def refresh(self) -> None:
        self._list.follow()
        self.chooser.setCurrentIndex(self.controller.place)
        self.chooser.update()
        enable(self.chooser, None, "The project's images. N shows the next one.")
        enable(self.undo, self.no_image, "Take back the last change to the labels (Ctrl+Z)")
        enable(self.redo, self.no_image, "Put back what was undone (Ctrl+Shift+Z)")
        enable(self.table, self.no_image, "Show or hide this image's catalogue under it (T)")
        if project := self.controller.project:
            where = "They return with the image" if workspace.is_unnamed(project) else escape(str(project.folder))
            self.project_menu.setToolTip(f"<p>Your labels are saved as you make them. {where}.</p>")

    def _project_actions(self) -> dict[str, Callable[[], object] | None]:
        controller = self.controller
        can_copy = not controller.jobs.under_way(Lane.TRAINING, Lane.LABELS)
        return {
            "Save the project as…": self._ask_where_to_save if can_copy else None,
            "Import labels…": self.label_files.ask_to_import if controller.frame else None,
            "Export labels…": self.label_files.ask_to_export if controller.frame else None,
            "Remove this image": controller.remove_image if controller.image else None,
            "Close the project": controller.close_project,
        }

    def _ask_where_to_save(self) -> None:
        self.ask_for_path("Name the project's folder", FileMode.AnyFile, self.controller.save_project_as)
