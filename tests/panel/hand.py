"""A user's hand: real X11 mouse and key events, sent by xdotool."""

import subprocess

import numpy as np
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QApplication, QFileDialog, QLineEdit


def choose(box, entry):
    """An entry of a combo box, by its row or its text."""
    box = getattr(box, "native", box)
    box.setCurrentIndex(entry if isinstance(entry, int) else box.findText(entry))
    box.activated.emit(box.currentIndex())


def open_dialogs():
    return [
        widget for widget in QApplication.topLevelWidgets() if isinstance(widget, QFileDialog) and widget.isVisible()
    ]


def press_and_answer(button, path):
    """Press a button, and give its file dialog a path."""
    button.native.click()
    [dialog] = open_dialogs()
    dialog.findChild(QLineEdit).setText(str(path))
    dialog.accept()


class Hand:
    def __init__(self, qtbot, viewer):
        self.qtbot, self.viewer = qtbot, viewer
        self.window, self.canvas = viewer.window._qt_window, viewer.window._qt_viewer.canvas.native

    def do(self, *arguments):
        process = subprocess.Popen(["xdotool", *map(str, arguments)])
        self.qtbot.waitUntil(lambda: process.poll() is not None, timeout=30_000)
        assert process.returncode == 0
        self.qtbot.wait(150)

    def focus(self, window):
        """With no window manager, nothing else hands out the keyboard."""
        self.do("windowfocus", int(window.winId()))
        self.qtbot.waitUntil(window.isActiveWindow)

    def click_on(self, widget, point=None):
        widget = getattr(widget, "native", widget)
        place = widget.mapToGlobal(point or widget.rect().center())
        self.do("mousemove", place.x(), place.y(), "click", 1)

    def tick(self, check_box):
        self.click_on(check_box, QPoint(8, check_box.native.height() // 2))

    def choose(self, *titles):
        """Follow a path through the menus."""
        menu = self.window.menuBar()
        for title in titles:
            self.qtbot.waitUntil(menu.isVisible)
            [action] = [action for action in menu.actions() if action.text().replace("&", "").startswith(title)]
            self.click_on(menu, menu.actionGeometry(action).center())
            menu = action.menu()

    def answer_dialog(self, path):
        self.qtbot.waitUntil(lambda: len(open_dialogs()) == 1)
        self.focus(open_dialogs()[0])
        QApplication.clipboard().setText(str(path))
        self.press("ctrl+v")
        for _ in range(3):  # The first Return may only close the list of completions.
            if open_dialogs():
                self.do("key", "Return")
        assert not open_dialogs()
        self.focus(self.window)

    def on_screen(self, x, y):
        """Where image position (x, y) must be if x runs right and y runs up."""
        camera = self.viewer.scene.camera
        right, up = (np.array([x, y]) - camera.center[:0:-1]) * camera.zoom
        place = self.canvas.mapToGlobal(
            QPoint(round(self.canvas.width() / 2 + right), round(self.canvas.height() / 2 - up))
        )
        return place.x(), place.y()

    def click_sky(self, x, y, button=1, holding=None):
        click = ("keydown", holding, "click", button, "keyup", holding) if holding else ("click", button)
        self.do("mousemove", *self.on_screen(x, y), *click)

    def drag_sky(self, x, y, right):
        self.do("mousemove", *self.on_screen(x, y), "mousedown", 1)
        for _ in range(2):
            self.do("mousemove_relative", right // 2, 0)
        self.do("mouseup", 1)

    def trace_sky(self, points, holding):
        self.do("mousemove", *self.on_screen(*points[0]), "keydown", holding, "mousedown", 1)
        for point in points[1:]:
            self.do("mousemove", *self.on_screen(*point))
        self.do("mouseup", 1, "keyup", holding)

    def open_tab(self, panel, title):
        bar = panel.tabs.tabBar()
        self.click_on(bar, bar.tabRect([bar.tabText(place) for place in range(bar.count())].index(title)).center())
        return panel.tabs.currentWidget().widget()

    def press(self, key):
        self.do("key", key)

    def screenshot(self, path):
        self.qtbot.wait(300)
        assert QApplication.primaryScreen().grabWindow(0).save(str(path))
