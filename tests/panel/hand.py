"""A user's hand: real X11 mouse and key events, sent by xdotool."""

import subprocess

import numpy as np
from qtpy.QtCore import QPoint
from qtpy.QtWidgets import QApplication, QFileDialog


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
        def dialogs():
            return [w for w in QApplication.topLevelWidgets() if isinstance(w, QFileDialog) and w.isVisible()]

        self.qtbot.waitUntil(lambda: len(dialogs()) == 1)
        self.focus(dialogs()[0])
        QApplication.clipboard().setText(str(path))
        self.press("ctrl+v")
        for _ in range(3):  # The first Return may only close the list of completions.
            if dialogs():
                self.do("key", "Return")
        assert not dialogs()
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

    def press(self, key):
        self.do("key", key)

    def screenshot(self, path):
        self.qtbot.wait(300)
        assert QApplication.primaryScreen().grabWindow(0).save(str(path))
