"""`nova gui`: napari with the panel open."""

import gc
import os
import sys
from pathlib import Path

import napari
import numpy as np
from napari.layers import Image
from qtpy.QtCore import QRect, QSize, Qt
from qtpy.QtWidgets import QDockWidget, QMainWindow

from nova_engine.errors import NovaError
from nova_engine.project.project import DATABASE_NAME, Project
from nova_napari.dock import PANEL_WIDTH, NovaDock, show_panel

ROOMY, TITLE_BAR = QSize(1366, 860), 30


def open_window(paths: list[Path]) -> tuple[napari.Viewer, NovaDock]:
    """Show one project, or some images or folders of them. With no paths, show the sample."""
    if missing := [path for path in paths if not path.exists()]:
        raise NovaError(f"{missing[0]}: there is no such file or project.")
    projects = [Project.open(path) for path in paths if (path / DATABASE_NAME).exists()]
    if projects and len(paths) > 1:
        raise NovaError("Give one project, or images, but not both.")
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise NovaError("There is no display to open a window on. The other commands need none: see nova --help.")
    Image(np.zeros((2, 2)))  # napari loads its units for its first layer, which would stall a window that is open.
    viewer = napari.Viewer(title="Nova")
    dock = show_panel(viewer)
    _make_room(dock)
    # napari searches for garbage whenever a layer goes. Among all that is imported, each search would stall the window.
    gc.freeze()
    if projects:
        dock.controller.open_project(projects[0].folder)
    elif paths:
        dock.controller.open_files(paths)
    else:
        dock.welcome.opening.open_sample()
    return viewer, dock


def _make_room(panel: NovaDock) -> None:
    """Give the image all the width beside the panel. napari's Window menu brings its own docks back."""
    window, own = panel.window(), panel.parentWidget()
    if not (isinstance(window, QMainWindow) and isinstance(own, QDockWidget) and (screen := window.screen())):
        return
    for dock in window.findChildren(QDockWidget):
        if window.dockWidgetArea(dock) == Qt.DockWidgetArea.LeftDockWidgetArea:
            dock.hide()
    free = screen.availableGeometry().adjusted(0, TITLE_BAR, 0, 0)
    if (wanted := window.size().expandedTo(ROOMY.boundedTo(free.size()))) != window.size():
        window.setGeometry(QRect(free.topLeft(), wanted))
    window.resizeDocks([own], [PANEL_WIDTH], Qt.Orientation.Horizontal)


def run(paths: list[Path]) -> None:
    _window = open_window(paths)  # Held, so that it outlives the event loop.
    napari.run()
