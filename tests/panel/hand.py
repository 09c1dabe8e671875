"""A user's hand: ways to work the controls, and real X11 mouse and key events, sent by xdotool."""

import subprocess
import time

import numpy as np
from qtpy.QtCore import QPoint
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QLineEdit

from nova_engine.jobs.images import Detect, FindCandidates
from nova_engine.jobs.review import MeasureFeatures
from nova_engine.progress import silent

PATIENCE = 300
"""In seconds. It is only ever used up by a failure, so it allows for a very busy machine."""


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.003)  # Qt's own wait would keep other threads from running Python.
        QTest.qWait(0)


def settle(panel):
    """Wait until no job is under way and all is drawn."""
    for _ in range(2):
        QTest.qWait(5)
        wait_for(lambda: not panel.is_busy)


def open_images(panel, *files):
    panel.controller.open_files(list(files))
    wait_for_image(panel.controller)


def wait_for_image(controller):
    wait_for(lambda: not controller.loader.under_way)


def store_results(project):
    """Do the view's jobs in this process, where the model is loaded already."""
    for image in project.images.all():
        for job in (FindCandidates, Detect, MeasureFeatures):
            job(project, image.id).run(silent, silent)


def type_into(control, text):
    field = getattr(control, "native", control)
    field.setText(text)
    field.editingFinished.emit()
    field.returnPressed.emit()


def pick(menu_button, text):
    """Trigger the entry of a button's menu that starts with this text."""
    menu_button.menu().aboutToShow.emit()
    [action] = [action for action in menu_button.menu().actions() if action.text().startswith(text)]
    action.trigger()


def choose(box, entry):
    """An entry of a combo box, by its row or its text."""
    box = getattr(box, "native", box)
    box.setCurrentIndex(entry if isinstance(entry, int) else box.findText(entry))
    box.activated.emit(box.currentIndex())


def open_dialogs():
    return [
        widget for widget in QApplication.topLevelWidgets() if isinstance(widget, QFileDialog) and widget.isVisible()
    ]


def press_and_answer(button, path, entry=None):
    """Press a button or an entry of its menu, and give its file dialog a path."""
    pick(button, entry) if entry else button.native.click()
    [dialog] = open_dialogs()
    dialog.findChild(QLineEdit).setText(str(path))
    dialog.accept()


class Hand:
    def __init__(self, viewer):
        self.viewer = viewer
        self.window, self.canvas = viewer.window._qt_window, viewer.window._qt_viewer.canvas.native

    def do(self, *arguments):
        process = subprocess.Popen(["xdotool", *map(str, arguments)])
        wait_for(lambda: process.poll() is not None)
        assert process.returncode == 0
        # The X server has the events by now. They are handled once it has been asked for anything else.
        QApplication.sync()
        QTest.qWait(40)

    def focus(self, window):
        """With no window manager, nothing else hands out the keyboard."""
        self.do("windowfocus", int(window.winId()))
        wait_for(window.isActiveWindow)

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
            wait_for(menu.isVisible)
            [action] = [action for action in menu.actions() if action.text().replace("&", "").startswith(title)]
            self.click_on(menu, menu.actionGeometry(action).center())
            menu = action.menu()

    def pick(self, menu_button, text):
        self.click_on(menu_button)
        wait_for((menu := menu_button.menu()).isVisible)
        [action] = [action for action in menu.actions() if action.text().startswith(text)]
        self.click_on(menu, menu.actionGeometry(action).center())

    def answer_dialog(self, path):
        wait_for(lambda: len(open_dialogs()) == 1)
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

    def drag_sky(self, x, y, right, button=1):
        self.do("mousemove", *self.on_screen(x, y), "mousedown", button)
        for _ in range(2):
            self.do("mousemove_relative", right // 2, 0)
        self.do("mouseup", button)

    def trace(self, places, holding=None):
        """Drag through places on the screen."""
        self.do("mousemove", *places[0], *(("keydown", holding) if holding else ()), "mousedown", 1)
        for place in places[1:]:
            self.do("mousemove", *place)
        self.do("mouseup", 1, *(("keyup", holding) if holding else ()))

    def trace_sky(self, points, holding):
        self.trace([self.on_screen(*point) for point in points], holding)

    def open_tab(self, panel, title):
        bar = panel.tabs.tabBar()
        self.click_on(bar, bar.tabRect([bar.tabText(place) for place in range(bar.count())].index(title)).center())

    def press(self, key):
        self.do("key", key)
