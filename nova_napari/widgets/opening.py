"""The ways to open an image, and the page that offers them while nothing is open."""

from collections.abc import Callable
from functools import partial

from nova_engine.io.frame import Frame
from nova_napari.incoming import open_layer, users_images
from nova_napari.loading import Request
from nova_napari.notices import inform
from nova_napari.reader import file_patterns
from nova_napari.samples import HUBBLE_CREDIT, HUBBLE_VIEW, hubble_file
from nova_napari.widgets.section import FileMode, MenuButton, Parts, Section, button, note


class Opening:
    """Offers the ways to open an image, for the welcome page and for the Open menu."""

    def __init__(self, section: Section) -> None:
        self._section, self._controller = section, section.controller

    def actions(self) -> dict[str, Callable[[], object] | None]:
        return {
            "Images…": self.ask_for_images,
            "A folder of images…": self.ask_for_folder,
            "A project…": self.ask_for_project,
            "The sample": self.open_sample,
        } | self.layer_actions()

    def layer_actions(self) -> dict[str, Callable[[], object] | None]:
        layers = users_images(self._controller)
        return {f"The layer '{layer.name}'": partial(open_layer, self._controller, layer) for layer in layers}

    def ask_for_images(self) -> None:
        file_types = f"Images ({' '.join(file_patterns())} *.png *.jpg *.jpeg *.tif *.tiff);;All files (*)"
        self._section.ask_for_paths("Open images", FileMode.ExistingFiles, self._controller.open_files, file_types)

    def ask_for_folder(self) -> None:
        self._section.ask_for_paths("Open a folder of images", FileMode.Directory, self._controller.open_files)

    def ask_for_project(self) -> None:
        self._section.ask_for_path("Open a project", FileMode.Directory, self._controller.open_project)

    def open_sample(self) -> None:
        self._controller.loader.load(Request.for_file(hubble_file(), self._show_sample))

    def _show_sample(self, frame: Frame) -> None:
        self._controller.open_frame(frame)
        if (project := self._controller.project) and not project.settings.get().view:
            self._controller.picture.set_display(stretch="asinh")
            self._controller.reveal(**HUBBLE_VIEW)
        inform(HUBBLE_CREDIT)


class WelcomeSection(Section):
    """Takes the place of the tabs while no project is open."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.opening = opening = Opening(self)
        self.images = button("Open images…", opening.ask_for_images)
        self.folder = button("Open a folder of images…", opening.ask_for_folder)
        self.projects = button("Open a project…", opening.ask_for_project)
        self.layer = MenuButton("Work on a layer of this viewer", opening.layer_actions)
        self.sample = button("Try the Hubble deep field", opening.open_sample)
        self.add_row(note("Nova finds the stars and galaxies in an image, and learns from your corrections."))
        self.add_row(note("To begin, open an image, or drop a FITS file on the canvas."))
        for control in (self.images, self.folder, self.projects, self.layer, self.sample):
            self.add_row(control)
        self.rows.setSpacing(8)
        self.rows.addStretch()
        events = self.controller.viewer.layers.events
        for event in (events.inserted, events.removed):
            event.connect(self.refresh)

    def refresh(self) -> None:
        self.layer.setVisible(bool(users_images(self.controller)))
