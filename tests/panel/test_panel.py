"""The panel as a napari plugin, and the projects that it opens."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from astropy.table import Table
from hand import PATIENCE, choose, open_images, pick, press_and_answer, settle, wait_for, wait_for_image
from napari.settings import get_settings
from napari.utils.notifications import notification_manager
from qtpy.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QApplication
from skies import EMPTY_SKY, STARS, distances, positions, star_field, write_image

import nova_napari
from nova_engine import Project, Verdict
from nova_engine.display.quadrants import Quadrant
from nova_engine.io.files import read_frame
from nova_napari import sample_data
from nova_napari.dock import show_panel
from nova_napari.layers.markers import DETECTIONS, SEP_ONLY, SOURCES
from nova_napari.layers.stack import HEATMAP
from nova_napari.loading import Request
from nova_napari.reader import FRAME_KEY
from nova_napari.widgets.display import DisplaySection


@pytest.fixture
def other(tmp_path):
    return write_image(tmp_path / "other.fits", star_field(STARS, seed=1))


def drop(viewer, path):
    files = QMimeData()
    files.setUrls([QUrl.fromLocalFile(str(path))])
    rest = (Qt.DropAction.CopyAction, files, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    for event in (QDragEnterEvent(QPoint(9, 9), *rest), QDropEvent(QPointF(9, 9), *rest)):
        QApplication.sendEvent(viewer.window._qt_viewer, event)


def test_a_dropped_file_joins_the_project_and_no_preference_changes(viewer, panel, image):
    drop(viewer, image)
    wait_for_image(panel.controller)
    assert [layer.name for layer in viewer.layers if layer.name.startswith("stars")] == ["stars.fits"]
    assert (panel.controller.image.name, viewer.scene.camera.orientation2d) == ("stars", ("up", "right"))
    panel.controller.close_project()
    assert viewer.scene.camera.orientation2d == ("down", "right")
    assert get_settings().plugins.extension2reader == {}


def test_the_reader_only_reads_and_an_opened_panel_takes_its_layer(viewer, panel, image, qtbot):
    panel.parentWidget().hide()
    [layer] = viewer.open(image, plugin="napari-nova")
    qtbot.wait(50)
    assert (panel.isVisible(), panel.controller.project, layer.metadata[FRAME_KEY].wcs.naxis) == (False, None, 2)
    show_panel(viewer)
    wait_for(lambda: panel.controller.image)
    assert layer not in viewer.layers


def test_a_sample_stays_out_of_the_users_project(viewer, panel, shown, project):
    viewer.open_sample("napari-nova", "nebula")
    wait_for(lambda: shown.image.name == "simulated-nebula")
    assert len(project.images.all()) == 1


@pytest.mark.parametrize("sample", ["survey", "crowded", "hubble_deep_field"])
def test_a_sample_is_an_image(sample, monkeypatch):
    monkeypatch.setattr("napari.current_viewer", lambda: None)
    [(pixels, _, kind)] = getattr(sample_data, sample)()
    assert (kind, min(pixels.shape) >= 512) == ("image", True)


def test_the_panel_works_on_a_users_layer_and_gives_points_and_a_table(viewer, panel):
    cube = np.stack([np.zeros((160, 224), "f4"), star_field(STARS)])
    layer = viewer.add_image(cube, name="my/cube", scale=(1, 2, 2), translate=(0, 100, 50))
    viewer.dims.set_point(0, 1)
    pick(panel.welcome.layer, "The layer 'my/cube'")
    table = nova_napari.catalog()
    assert distances(STARS.centres, positions(table)).max() < 0.3
    assert layer.data is cube
    panel.toggle_browser()
    settle(panel)
    pick(panel.browser.menu, "Add as a Points layer")
    points = viewer.layers[-1]
    assert sorted(points.features["NUMBER"]) == sorted(table["NUMBER"])
    table = table[points.features["NUMBER"].to_numpy(int) - 1]  # The points are in the order of the table on show.
    assert points.features["FLUX_FIT"].tolist() == table["FLUX_FIT"].tolist()
    assert points.data_to_world(points.data[0]) == pytest.approx(positions(table)[0, ::-1] * 2 + (100, 50))


def test_file_save_returns_before_the_catalogue_is_written(viewer, panel, shown, tmp_path):
    viewer.layers[DETECTIONS.name].save(str(tmp_path / "saved.fits"))
    assert shown.jobs.under_way()
    settle(panel)
    assert len(Table.read(tmp_path / "saved.fits")) == len(STARS)


def test_a_click_during_save_as_reaches_the_copy(panel, shown, tmp_path):
    press_and_answer(panel.images.project_menu, tmp_path / "kept", "Save the project")
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    settle(panel)
    assert (shown.project, shown.project.labels.counts()) == (Project.open(tmp_path / "kept"), {1: 1})


def test_each_image_shows_its_own_labels_and_value(viewer, panel, image, other):
    controller = panel.controller
    open_images(panel, image, other)
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    viewer.cursor.position = (26, 30)
    choose(panel.images.chooser, 0)
    wait_for_image(controller)
    assert (controller.image.name, len(controller.overlays.marked[SOURCES])) == ("stars", 0)
    assert f"value {controller.frame.pixels[26, 30]:.7g}" in panel.status.readout.text()
    controller.keys.press("N")
    wait_for_image(controller)
    assert (panel.images.chooser.currentText(), len(controller.overlays.marked[SOURCES])) == ("other  ·  1 label", 1)
    assert f"value {controller.frame.pixels[26, 30]:.7g}" in panel.status.readout.text()


def test_the_window_goes_on_while_an_image_is_read(panel, shown, other):
    may_end = threading.Event()
    shown.loader.load(Request("slow.fits", lambda: may_end.wait() and read_frame(other), shown.open_frame))
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    assert (panel.status.progress.text(), shown.project.labels.counts()) == ("Reading slow.fits…", {1: 1})
    panel.status.cancel.native.click()
    may_end.set()
    settle(panel)
    assert (len(shown.images), panel.status.progress.isVisible()) == (1, False)


def test_a_folder_opens_with_all_its_images(panel, tmp_path):
    (tmp_path / "night").mkdir()
    (tmp_path / "night/0-damaged.fits").write_text("not FITS")
    for seed in range(6):
        write_image(tmp_path / f"night/{seed}.fits", star_field(STARS, seed=seed))
    press_and_answer(panel.welcome.folder, tmp_path / "night")
    settle(panel)
    assert panel.images.chooser.count() == 6


def test_reopening_returns_to_the_place_and_the_overlays_that_were_left(viewer, panel, shown, project, other):
    open_images(panel, other)
    shown.show_quadrant(Quadrant.UPPER_LEFT)
    panel.section(DisplaySection).done.native.click()
    shown.canvas.view.look_at(50, 120, 7)
    for role in (HEATMAP, SEP_ONLY.name):
        shown.canvas.toggle(role)
    pick(panel.images.project_menu, "Close")
    shown.canvas.hide_only(set())
    press_and_answer(panel.welcome.projects, project.folder)
    wait_for_image(shown)
    assert shown.picture.quadrant is Quadrant.UPPER_LEFT
    assert panel.images.chooser.currentText() == "other  ·  0 labels, 1/4 finished"
    assert (*viewer.scene.camera.center[1:], viewer.scene.camera.zoom) == pytest.approx((120, 50, 7))
    assert [shown.canvas.is_visible(role) for role in (HEATMAP, SEP_ONLY.name)] == [True, False]


def test_an_image_brings_its_labels_from_an_unnamed_project(panel, project, other):
    controller = panel.controller
    open_images(panel, other)
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    controller.open_project(project.folder)
    open_images(panel, other)
    assert (controller.project, project.labels.counts()) == (project, {2: 1})


def test_a_bad_file_is_named_at_the_start_of_its_notification(panel, tmp_path):
    (folder := tmp_path / "a night").mkdir()
    (folder / "bad.fits").write_text("not FITS")
    open_images(panel, folder / "bad.fits")
    assert notification_manager.records[-1].message.startswith("bad.fits: ")
    assert str(folder / "bad.fits") in panel.status.message.text()
    assert panel.welcome.isVisible()


def test_a_missing_image_can_be_removed(panel, project, image, other):
    project.add_images(other)
    image.unlink()
    panel.controller.open_project(project.folder)
    wait_for_image(panel.controller)
    assert "stars.fits is missing" in notification_manager.records[-1].message
    pick(panel.images.project_menu, "Remove")
    wait_for_image(panel.controller)
    assert panel.controller.frame.path.name == "other.fits"


def test_labels_in_an_unnamed_project_outlive_the_panel(viewer, panel, image):
    open_images(panel, image)
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    panel.toggle_browser()
    viewer.window.remove_dock_widget(panel)
    assert (list(viewer.layers), viewer.keymap, list(viewer.window.dock_widgets)) == ([], {}, [])
    open_images(panel := show_panel(viewer), image)
    assert panel.controller.overlays.marked[SOURCES].centres.tolist() == [list(EMPTY_SKY)]


def test_nova_gui_gives_the_image_room_never_imports_torch_and_survives_close(tmp_path):
    """In a process of its own, since this one has torch, and since the fault that it guards against was a crash."""
    script = f"""
import pathlib, sys
import numpy as np
from qtpy.QtTest import QTest
from nova_napari import app, workspace
from nova_napari.widgets.tabs import TABS
workspace.user_data_path = lambda *_, **__: pathlib.Path({str(tmp_path)!r})
viewer, panel = app.open_window([])
controller = panel.controller
while not controller.image:
    QTest.qWait(10)
name = controller.image.name
for title in TABS:
    panel.tab(title)
panel.toggle_browser()
panel.editor.inspect_at(400, 650)
QTest.qWait(200)
has_room = viewer.canvas.size[1] >= 0.7 * panel.window().width()
viewer.add_image(np.eye(50))
QTest.qWait(200)
panel.repaint()
controller.close()
QTest.qWait(200)
viewer.reset_view()
viewer.screenshot(flash=False)
print(name, has_room, "torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout.splitlines()[-1:]) == (0, ["hubble-deep-field True False"]), result.stderr
