"""Opening images and projects, and choosing the image and quadrant on show."""

from html import escape

from magicgui.widgets import ComboBox
from qtpy.QtWidgets import QFileDialog

from nova_engine.imaging.quadrants import Quadrant
from nova_napari import workspace
from nova_napari.controller import Controller
from nova_napari.handover import file_patterns
from nova_napari.widgets.section import NO_IMAGE, Section, button, enable, note


class ImagesSection(Section):
    def __init__(self, controller: Controller) -> None:
        super().__init__("Images", controller)
        self.open_images = button("Open FITS…", self._ask_for_images)
        self.open_project = button("Open project…", self._ask_for_project)
        self.save_as = button("Save project as…", self._ask_for_new_folder)
        self.close_project = button("Close project", controller.close_project)
        self.image = ComboBox()
        self.image.native.setMinimumContentsLength(6)
        self.image.native.setSizeAdjustPolicy(self.image.native.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.image.changed.connect(controller.show_image)
        self.quadrant = ComboBox(choices=[(quadrant.value, quadrant) for quadrant in Quadrant])
        self.quadrant.changed.connect(controller.show_quadrant)
        self.remove, self.where = button("Remove", controller.remove_image), note()
        self.add_row(self.open_images, self.open_project)
        self.add_row(self.save_as, self.close_project)
        self.add_row(self.image, self.quadrant, self.remove)
        self.add_row(self.where)

    def refresh(self) -> None:
        project, image, frame = self.controller.project, self.controller.image, self.controller.frame
        choices = [(entry.name, entry.id) for entry in project.images.all()] if project else []
        with self.image.changed.blocked(), self.quadrant.changed.blocked():
            if choices != [(self.image.native.itemText(row), value) for row, value in enumerate(self.image.choices)]:
                self.image.choices = []
                self.image.choices = choices
            self.image.native.setCurrentIndex([id_ for _, id_ in choices].index(image.id) if image else -1)
            self.quadrant.value = self.controller.quadrant
        no_project = None if project else NO_IMAGE
        busy = "Wait for Retrain to end, or cancel it." if self.controller.is_training else None
        enable(self.image, no_project, "The project's images (N)")
        enable(
            self.remove, None if image else NO_IMAGE, "Take this image out of the project. Its labels return with it."
        )
        enable(self.quadrant, None if frame else NO_IMAGE, "Each quadrant has its own zscale limits (Q)")
        enable(self.save_as, no_project or busy, "Copy the labels and models to a folder, and work there")
        enable(self.close_project, no_project, "Everything is saved already")
        if project is None:
            text = "Open a FITS file, drop one on the canvas, or try File > Open Sample > Nova."
        elif workspace.is_unnamed(project):
            text = "Clicks are saved at once, and return when you open this image again."
        else:
            text = f"Clicks are saved at once in project {project.folder.name}."
        self.where.setText("\n".join([text, *(frame.notices if frame else ())]))
        self.where.setToolTip(f"<p>{escape(str(project.folder))}</p>" if project else "")

    def _ask_for_images(self) -> None:
        file_types = f"FITS ({' '.join(file_patterns())});;All files (*)"
        self.ask_for_paths(
            "Open FITS images", QFileDialog.FileMode.ExistingFiles, self.controller.open_files, file_types
        )

    def _ask_for_project(self) -> None:
        self.ask_for_paths(
            "Open a project", QFileDialog.FileMode.Directory, lambda paths: self.controller.open_project(paths[0])
        )

    def _ask_for_new_folder(self) -> None:
        self.ask_for_paths(
            "Name the project's folder",
            QFileDialog.FileMode.AnyFile,
            lambda paths: self.controller.save_project_as(paths[0]),
        )
