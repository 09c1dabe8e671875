"""The Nova panel."""

from napari.viewer import Viewer
from qtpy.QtCore import QEvent
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QScrollArea, QVBoxLayout, QWidget

from nova_napari.adoption import Adoption
from nova_napari.controller import Controller
from nova_napari.gestures import HELP, Gestures
from nova_napari.widgets.catalog import CatalogSection
from nova_napari.widgets.images import ImagesSection
from nova_napari.widgets.review import ReviewSection
from nova_napari.widgets.training import TrainingSection

# The name that napari's Plugins menu gives the panel, and by which it shows and hides it.
_DOCK_NAME = "Nova (Nova)"
_SCROLL_BAR_WIDTH = 20


class NovaDock(QScrollArea):
    """While it is hidden, clicks and keys are napari's own again."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        # One panel for each viewer: two would both answer every click.
        for other in _panels(napari_viewer):
            napari_viewer.window.remove_dock_widget(other)
        self.controller = controller = Controller(napari_viewer)
        self.images, self.review = ImagesSection(controller), ReviewSection(controller, HELP)
        self.training, self.catalog = TrainingSection(controller), CatalogSection(controller)
        self._content = content = QWidget()
        column = QVBoxLayout(content)
        column.setContentsMargins(2, 2, 2, 2)
        for section in (self.images, self.review, self.training, self.catalog):
            column.addWidget(section)
            section.refresh()
        column.addStretch()
        self.setWidget(content)
        self._listeners = (Gestures(napari_viewer, controller), Adoption(napari_viewer, controller))
        self.destroyed.connect(controller.shut_down)

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        super().showEvent(event)
        # Only now has napari's theme sized the controls. The panel scrolls down, and never sideways.
        self.setMinimumWidth(self._content.minimumSizeHint().width() + _SCROLL_BAR_WIDTH)
        for listener in self._listeners:
            listener.attach()

    def hideEvent(self, event: QHideEvent | None) -> None:  # noqa: N802
        super().hideEvent(event)
        for listener in self._listeners:
            listener.detach()

    def changeEvent(self, event: QEvent | None) -> None:  # noqa: N802
        super().changeEvent(event)
        # napari closes a panel by taking its parent away.
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.controller.close()


def show_panel(viewer: Viewer) -> NovaDock:
    """The viewer's panel, opened or brought back if need be."""
    if not _panels(viewer):
        viewer.window.add_dock_widget(NovaDock(viewer), name=_DOCK_NAME, area="right", add_vertical_stretch=False)
    [panel] = _panels(viewer)
    if frame := panel.parentWidget():
        frame.show()
    return panel


def _panels(viewer: Viewer) -> list[NovaDock]:
    return [widget for widget in viewer.window.dock_widgets.values() if isinstance(widget, NovaDock)]
