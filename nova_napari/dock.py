"""The Nova panel."""

import napari
from napari.viewer import Viewer
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QHideEvent, QShowEvent
from qtpy.QtWidgets import QDockWidget, QLineEdit, QMainWindow, QOpenGLWidget, QTabWidget, QVBoxLayout, QWidget

from nova_engine.errors import NovaError
from nova_napari.background import Background
from nova_napari.controller import Controller
from nova_napari.editing import Editor
from nova_napari.gestures import Gestures
from nova_napari.incoming import IncomingFiles
from nova_napari.reviewing import Reviewer
from nova_napari.widgets.browser import CatalogBrowser
from nova_napari.widgets.guide import GuideSection
from nova_napari.widgets.images import ImagesSection
from nova_napari.widgets.opening import WelcomeSection
from nova_napari.widgets.plots import apply_theme
from nova_napari.widgets.scales import Scales
from nova_napari.widgets.section import Parts, Section, keyless
from nova_napari.widgets.selection import SelectionSection
from nova_napari.widgets.status import StatusSection
from nova_napari.widgets.tabs import TABS, Tab

PANEL_WIDTH = 372
_DOCK_NAME = "Source finder (Nova)"
"""The name that napari's Plugins menu gives the panel, and by which it shows and hides it."""
_BROWSER_SHARE = 0.38
"""The part of the window's height that the table and the plot take at first."""


class NovaDock(QWidget):
    """While it is hidden, clicks and keys are napari's own again."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # One panel for each viewer: two would both answer every click.
        for other in _panels(napari_viewer):
            napari_viewer.window.remove_dock_widget(other)
        self._viewer = napari_viewer
        self.controller = controller = Controller(napari_viewer)
        self.editor = editor = Editor(controller)
        self.reviewer = Reviewer(controller, editor)
        self.parts = parts = Parts(controller, editor, self.reviewer)
        self.welcome, self.images = WelcomeSection(parts), ImagesSection(parts, self.toggle_browser)
        self.guide, self.selection, self.status = GuideSection(parts), SelectionSection(parts), StatusSection(parts)
        self.tabs = self._make_tabs()
        self.browser: CatalogBrowser | None = None
        self.scales: Scales | None = None
        column = QVBoxLayout(self)
        column.setContentsMargins(2, 0, 2, 0)
        column.setSpacing(0)
        for widget in (self.welcome, self.images, self.guide, self.tabs, self.selection, self.status):
            column.addWidget(widget, stretch=widget in (self.welcome, self.tabs))
        self.setMinimumWidth(PANEL_WIDTH)
        gestures = Gestures(controller, editor, self.reviewer)
        self._listeners = (gestures, controller.keys, IncomingFiles(controller, self))
        controller.keys.bind("T", self.toggle_browser)
        controller.changed.connect(self._show_project)
        gestures.inspected.connect(lambda: self.tab("Source"))
        self.reviewer.asked.connect(lambda: self.tab("Review"))
        napari_viewer.events.theme.connect(self._apply_theme)
        self.destroyed.connect(controller.jobs.close)
        self.tab(next(iter(TABS)))  # Built now, since it would lengthen the wait for the first image.
        self._show_project()

    @property
    def is_busy(self) -> bool:
        """Whether a job is under way, or anything is still to be read, worked out or drawn."""
        jobs, canvas = self.controller.jobs.under_way(), self.controller.canvas
        return bool(jobs or Background.any_is_busy() or self.editor.held or canvas.stack.cleared or not canvas.is_drawn)

    def tab(self, title: str) -> Tab:
        """Bring a tab to the front, and return it."""
        if not (tab := self._tabs[title]).sections:
            tab.build()
            self._prepare(tab)
        self.tabs.setCurrentWidget(tab)
        return tab

    def section[AnySection: Section](self, kind: type[AnySection]) -> AnySection:
        """Bring the section of this class into sight, and return it."""
        title = next(title for title, entries in TABS.items() if any(entry.section is kind for entry in entries))
        tab = self.tab(title)
        section = next(section for section in tab.sections if isinstance(section, kind))
        if section in tab.headings:
            tab.headings[section].fold(False)
        return section

    def toggle_browser(self) -> None:
        """Show or hide the table and the plot, in a dock of their own under the image."""
        if self.browser and isinstance(dock := self.browser.parentWidget(), QDockWidget) and dock.parent():
            dock.setVisible(not dock.isVisible())
            return
        self.browser = CatalogBrowser(self.parts)
        self._prepare(self.browser)
        window = self.window()
        if isinstance(window, QMainWindow):
            # Under the image alone. Under the side docks too, it would make the window taller than a small screen.
            window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
            window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
        self._viewer.window.add_dock_widget(self.browser, name="Catalogue", area="bottom")
        if isinstance(window, QMainWindow) and isinstance(dock := self.browser.parentWidget(), QDockWidget):
            window.resizeDocks([dock], [int(_BROWSER_SHARE * window.height())], Qt.Orientation.Vertical)

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        super().showEvent(event)
        stack = self.controller.canvas.stack
        if stack.screen is None and (screen := _canvas_widget(self)):
            stack.screen, self.scales = screen, Scales(screen, self.controller)
            self.scales.show()
        for listener in self._listeners:
            listener.attach()

    def hideEvent(self, event: QHideEvent | None) -> None:  # noqa: N802
        super().hideEvent(event)
        self.editor.held.store()
        self.controller.save_view()
        for listener in self._listeners:
            listener.detach()

    def changeEvent(self, event: QEvent | None) -> None:  # noqa: N802
        super().changeEvent(event)
        # napari closes a panel by taking its parent away.
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.controller.close()
            if self.scales:
                self.scales.setParent(None)
            if self.browser and self.browser.parent():
                self._viewer.window.remove_dock_widget(self.browser)

    def _make_tabs(self) -> QTabWidget:
        tabs, self._tabs = keyless(QTabWidget()), {title: Tab(entries, self.parts) for title, entries in TABS.items()}
        for title, tab in self._tabs.items():
            tabs.addTab(tab, title)
        keyless(tabs.tabBar())
        tabs.setStyleSheet("QTabBar::tab { padding: 3px 6px; min-width: 0 }")
        tabs.currentChanged.connect(lambda place: self.tab(list(TABS)[place]))
        return tabs

    def _prepare(self, widget: QWidget) -> None:
        apply_theme(widget, self._viewer.theme)
        for field in widget.findChildren(QLineEdit):  # A field that kept the focus would swallow Nova's keys.
            field.returnPressed.connect(self._focus_canvas, Qt.ConnectionType.QueuedConnection)

    def _focus_canvas(self) -> None:
        (self.controller.canvas.stack.screen or self).setFocus()

    def _apply_theme(self) -> None:
        for widget in (self, self.browser or self):
            apply_theme(widget, self._viewer.theme)

    def _show_project(self) -> None:
        is_open = self.controller.project is not None
        if is_open == self.welcome.isHidden() == (not self.tabs.isHidden()) and self.isVisible():
            return
        self.welcome.setVisible(not is_open)
        for widget in (self.images, self.guide, self.tabs):
            widget.setVisible(is_open)
        if is_open:
            self.tab(self.tabs.tabText(self.tabs.currentIndex()))


def _canvas_widget(panel: QWidget) -> QOpenGLWidget | None:
    """Find the widget that napari draws in, through Qt, since napari does not publish it."""
    window = panel.parentWidget()
    while window and not isinstance(window, QMainWindow):
        window = window.parentWidget()
    centre = window.centralWidget() if isinstance(window, QMainWindow) else None
    return centre.findChild(QOpenGLWidget) if centre else None


def show_panel(viewer: Viewer) -> NovaDock:
    """Return the viewer's panel, opened or brought back if need be."""
    if not _panels(viewer):
        viewer.window.add_dock_widget(NovaDock(viewer), name=_DOCK_NAME, area="right", add_vertical_stretch=False)
    [panel] = _panels(viewer)
    if frame := panel.parentWidget():
        frame.show()
    return panel


def current_panel() -> NovaDock:
    """Return the panel of napari's current viewer."""
    viewer = napari.current_viewer()
    if not viewer or not _panels(viewer):
        raise NovaError("The Nova panel is not open. Open it from the Plugins menu.")
    return _panels(viewer)[0]


def _panels(viewer: Viewer) -> list[NovaDock]:
    return [widget for widget in viewer.window.dock_widgets.values() if isinstance(widget, NovaDock)]
