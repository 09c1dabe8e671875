"""Opening images and projects, and choosing the image and quadrant on show."""

from html import escape
from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, Qt
from qtpy.QtWidgets import QComboBox, QListView

from nova_engine.display.quadrants import FOUR_QUADRANTS, Quadrant
from nova_engine.jobs.job import Lane
from nova_engine.project.images import ProjectImage
from nova_napari import workspace
from nova_napari.controller import Controller
from nova_napari.handover import file_patterns
from nova_napari.widgets.section import (
    NO_IMAGE,
    FileMode,
    Parts,
    Section,
    button,
    check_box,
    combo_box,
    enable,
    keyless,
    narrow,
    note,
)


class _ImageList(QAbstractListModel):
    """Labels are counted only for the rows in sight, so a project of any size opens at once."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
        self.images: list[ProjectImage] = []

    def rowCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(self.images)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if (
            role != Qt.ItemDataRole.DisplayRole
            or not self._controller.project
            or not 0 <= index.row() < len(self.images)
        ):
            return None
        image = self.images[index.row()]
        done = sum(map(image.is_done, FOUR_QUADRANTS))
        labels = self._controller.project.labels.count_on(image.id)
        return f"{image.name}  ·  {labels} label{'s' * (labels != 1)}" + {0: "", 4: ", done"}.get(
            done, f", {done}/4 done"
        )

    def follow(self) -> None:
        if self.images is not self._controller.images:
            self.beginResetModel()
            self.images = self._controller.images
            self.endResetModel()


class ImagesSection(Section):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        controller = self.controller
        self.open_images = button("Images…", self._ask_for_images)
        self.open_folder = button("Folder…", self._ask_for_folder)
        self.open_project = button(
            "Project…", lambda: self.ask_for_path("Open a project", FileMode.Directory, controller.open_project)
        )
        self.save_as = button(
            "Save as…",
            lambda: self.ask_for_path("Name the project's folder", FileMode.AnyFile, controller.save_project_as),
        )
        self.close_project = button("Close", controller.close_project)
        self.remove = button("Remove image", controller.remove_image)
        self.chooser, self._list = keyless(QComboBox()), _ImageList(controller)
        narrow(self.chooser)
        self.chooser.setView(view := QListView())
        view.setUniformItemSizes(True)
        self.chooser.setModel(self._list)
        self.chooser.activated.connect(lambda row: controller.show_image(self._list.images[row].id))
        self.quadrant = combo_box([(quadrant.value, quadrant) for quadrant in Quadrant], controller.show_quadrant)
        self.done = check_box("Done", lambda _: controller.toggle_done())
        self.where = note()
        self.add_row("Open", self.open_images, self.open_folder, self.open_project)
        self.add_row(self.save_as, self.close_project, self.remove)
        self.add_row(self.chooser)
        self.add_row(self.quadrant, self.done)
        self.add_row(self.where)

    def refresh(self) -> None:
        controller = self.controller
        project, image = controller.project, controller.image
        self._list.follow()
        self.chooser.setCurrentIndex(controller.place)
        self.chooser.update()
        self.quadrant.value = controller.quadrant
        self.done.value = bool(image and image.is_done(controller.quadrant))
        no_project = None if project else NO_IMAGE
        busy = "Wait for Retrain to end, or cancel it." if controller.jobs.under_way(Lane.TRAINING) else None
        enable(self.chooser, no_project, "The project's images (N)")
        enable(
            self.remove, None if image else NO_IMAGE, "Take this image out of the project. Its labels return with it."
        )
        enable(self.quadrant, self.no_image, "The part of the frame on show (Q)")
        enable(self.done, self.no_image, "Note that you have finished with the part on show (Shift+Q)")
        enable(self.save_as, no_project or busy, "Copy the labels and models to a folder, and work there")
        enable(self.close_project, no_project, "Close the project. Everything is saved already.")
        if project is None:
            text = "To begin, press Images…, drop a FITS file on the canvas, or try File > Open Sample > Nova."
        elif workspace.is_unnamed(project):
            text = "Clicks are saved, and return with the image."
        else:
            text = f"Clicks are saved in project {project.folder.name}."
        self.where.setText("\n".join([text, *(controller.frame.notices if controller.frame else ())]))
        self.where.setToolTip(f"<p>{escape(str(project.folder))}</p>" if project else "")

    def _ask_for_images(self) -> None:
        file_types = f"Images ({' '.join(file_patterns())} *.png *.jpg *.jpeg *.tif *.tiff);;All files (*)"
        self.ask_for_paths("Open images", FileMode.ExistingFiles, self.controller.open_files, file_types)

    def _ask_for_folder(self) -> None:
        self.ask_for_paths("Open a folder of images", FileMode.Directory, self.controller.open_files)
