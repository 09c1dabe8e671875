"""The Nova panel."""

from importlib import import_module
from typing import Any

import napari
from napari.viewer import Viewer
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QLineEdit, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from nova_napari.adoption import Adoption
from nova_napari.controller import Controller
from nova_napari.editing import Editor
from nova_napari.gestures import Gestures
from nova_napari.reviewing import Reviewer
from nova_napari.widgets.images import ImagesSection
from nova_napari.widgets.section import Parts, keyless
from nova_napari.widgets.status import StatusSection

# The name that napari's Plugins menu gives the panel, and by which it shows and hides it.
_DOCK_NAME = "Nova (Nova)"
_WIDTH = 350
TABS = {
    "Label": "label",
    "Look": "look",
    "Review": "review",
    "Table": "table",
    "Learn": "training",
    "Export": "catalog",
}
"""Each title, and the module in `widgets` of its tab. A tab is built when first opened, so the panel opens sooner."""


class NovaDock(QWidget):
    """While it is hidden, clicks and keys are napari's own again."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # One panel for each viewer: two would both answer every click.
        for other in _panels(napari_viewer):
            napari_viewer.window.remove_dock_widget(other)
        self.controller = controller = Controller(napari_viewer)
        self.editor = Editor(controller)
        self.reviewer = Reviewer(controller, self.editor)
        self.parts = Parts(controller, self.editor, self.reviewer)
        self.images = ImagesSection(self.parts)
        self.tabs = QTabWidget()
        self.status = StatusSection(self.parts, napari_viewer)
        self._pages = {title: QScrollArea() for title in TABS}
        for title, page in self._pages.items():
            page.setWidgetResizable(True)
            page.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            self.tabs.addTab(keyless(page), title)
        keyless(self.tabs)
        keyless(self.tabs.tabBar())
        self.tabs.setStyleSheet("QTabBar::tab { padding: 3px 7px; min-width: 0 }")
        self.tabs.currentChanged.connect(lambda place: self.tab(list(TABS)[place]))
        self.tab("Label")
        column = QVBoxLayout(self)
        column.setContentsMargins(2, 2, 2, 2)
        column.setSpacing(0)
        for widget in (self.images, self.tabs, self.status):
            column.addWidget(widget, stretch=widget is self.tabs)
        self.setMinimumWidth(_WIDTH)
        self._listeners = (
            Gestures(napari_viewer, controller, self.editor, self.reviewer),
            controller.keys,
            Adoption(napari_viewer, controller),
        )
        self.reviewer.asked.connect(self._show_review)
        self.destroyed.connect(controller.jobs.close)

    def tab(self, title: str) -> Any:
        """Bring a tab to the front, and return it."""
        page = self._pages[title]
        if page.widget() is None:
            section = getattr(import_module(f"nova_napari.widgets.{TABS[title]}"), f"{title}Tab")(self.parts)
            if title != "Table":
                section.rows.addStretch()
            for field in section.findChildren(QLineEdit):  # A field that kept the focus would swallow Nova's keys.
                field.returnPressed.connect(page.setFocus, Qt.ConnectionType.QueuedConnection)
            page.setWidget(section)
        self.tabs.setCurrentWidget(page)
        page.setFocus()
        return page.widget()

    def _show_review(self) -> None:
        self.tab("Review")

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        super().showEvent(event)
        for listener in self._listeners:
            listener.attach()

    def hideEvent(self, event: QHideEvent | None) -> None:  # noqa: N802
        super().hideEvent(event)
        self.controller.save_view()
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


def open_panel() -> NovaDock | None:
    """The current viewer's, if it has one."""
    viewer = napari.current_viewer()
    return next(iter(_panels(viewer)), None) if viewer else None


def _panels(viewer: Viewer) -> list[NovaDock]:
    return [widget for widget in viewer.window.dock_widgets.values() if isinstance(widget, NovaDock)]
