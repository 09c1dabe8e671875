import subprocess
import sys

import numpy as np
import pytest
from hand import choose
from napari.utils.notifications import notification_manager
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent
from skies import EMPTY_SKY, STARS, star_field, write_image

from nova_engine import Verdict
from nova_engine.display.quadrants import Quadrant
from nova_engine.geometry.ellipses import Ellipses
from nova_napari.dock import open_panel, show_panel
from nova_napari.layers.canvas import MOST_DRAWN, SAMPLE_DRAWN
from nova_napari.layers.markers import DETECTIONS, SOURCES


def drop(viewer, path):
    files = QMimeData()
    files.setUrls([QUrl.fromLocalFile(str(path))])
    pointer = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    viewer.window._qt_viewer.dropEvent(QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, files, *pointer))


def test_a_dropped_file_joins_the_project(viewer, panel, image, qtbot):
    drop(viewer, image)
    qtbot.waitUntil(lambda: panel.controller.image is not None)
    assert [layer.name for layer in viewer.layers if layer.name.startswith("stars")] == ["stars.fits"]
    assert viewer.scene.camera.orientation2d == ("up", "right")


@pytest.mark.parametrize("sample", ["survey", "crowded", "nebula", "hubble_deep_field"])
def test_a_sample_opens_the_panel(viewer, qtbot, sample):
    viewer.open_sample("napari-nova", sample)
    qtbot.waitUntil(lambda: open_panel() is not None and open_panel().controller.frame is not None)
    assert min(open_panel().controller.frame.pixels.shape) >= 512


def test_labels_in_an_unnamed_project_return_with_the_image(viewer, panel, image):
    panel.controller.open_files([image])
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    viewer.window.remove_dock_widget(panel)
    assert not viewer.layers
    assert not viewer.keymap
    controller = show_panel(viewer).controller
    controller.open_files([image])
    assert controller.overlays.marked[SOURCES].centres.tolist() == [list(EMPTY_SKY)]


def test_a_sample_stays_out_of_the_users_project(viewer, panel, project, qtbot):
    panel.controller.open_project(project.folder)
    viewer.open_sample("napari-nova", "nebula")
    qtbot.waitUntil(lambda: panel.controller.image.name == "simulated-nebula")
    assert len(project.images.all()) == 1


def test_each_image_shows_its_own_labels(panel, image, tmp_path):
    controller = panel.controller
    controller.open_files([image, write_image(tmp_path / "other.fits", star_field(STARS, seed=1))])
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    choose(panel.images.image, 0)
    assert (controller.image.name, len(controller.overlays.marked[SOURCES])) == ("stars", 0)
    controller.step_image(1)
    assert (panel.images.image.currentText(), len(controller.overlays.marked[SOURCES])) == ("other  ·  1 label", 1)


def test_a_click_beside_the_quadrant_on_show_labels_nothing(panel, project):
    panel.controller.open_project(project.folder)
    choose(panel.images.quadrant, "Lower left")
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    assert project.labels.counts() == {}


def test_ellipses_are_drawn_round_the_stars(viewer, panel, project, qtbot):
    panel.controller.open_project(project.folder)
    qtbot.waitUntil(lambda: DETECTIONS in panel.controller.overlays.marked, timeout=120_000)
    panel.controller.show_quadrant(Quadrant.LOWER_RIGHT)
    qtbot.waitUntil(lambda: panel.controller.canvas.is_drawn)
    rows_and_columns = viewer.layers[DETECTIONS.name].data[:, 0]
    assert np.linalg.norm(rows_and_columns - (30.9, 170.2), axis=1) == pytest.approx(2.5 * 1.6, rel=0.15)


def test_deleting_layers_loses_nothing(viewer, panel, project, qtbot):
    panel.controller.open_project(project.folder)
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    viewer.layers.clear()
    panel.controller.show_quadrant(Quadrant.WHOLE)
    panel.tab("Label").legend.switches[SOURCES.name].native.click()
    qtbot.waitUntil(lambda: panel.controller.canvas.is_drawn)
    assert (viewer.layers[0].name, len(viewer.layers[SOURCES.name].data)) == ("stars.fits", 4)


def test_a_bad_file_is_a_plain_notification(panel, tmp_path):
    (tmp_path / "bad.fits").write_text("not FITS")
    panel.controller.open_files([tmp_path / "bad.fits"])
    assert "bad.fits: cannot be read" in notification_manager.records[-1].message
    assert not panel.tab("Learn").retrain.enabled


def test_the_windows_process_never_imports_torch(tmp_path):
    script = f"""
import pathlib, sys
from qtpy.QtTest import QTest
from nova_napari import app, dock, workspace
from nova_napari.layers.markers import DETECTIONS
workspace.user_data_path = lambda *_, **__: pathlib.Path({str(tmp_path)!r})
viewer, panel = app.open_window([])
while DETECTIONS not in panel.controller.overlays.marked:
    QTest.qWait(50)
for title in dock.TABS:
    panel.tab(title)
print(panel.controller.image.name, "torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=180)
    assert (result.returncode, result.stdout) == (0, "simulated-survey False\n"), result.stderr


def test_too_many_markers_are_thinned_until_the_user_zooms_in(viewer, panel, project, qtbot):
    panel.controller.open_project(project.folder)
    many = Ellipses.circles(np.random.default_rng(0).uniform(0, 160, (3 * MOST_DRAWN, 2)))
    panel.controller.canvas.show_markers(SOURCES, many)
    qtbot.waitUntil(lambda: panel.controller.canvas.is_drawn)
    assert len(viewer.layers[SOURCES.name].data) == 4 * SAMPLE_DRAWN
    scale = panel.tab("Label").legend.scale
    assert "zoom in" in scale.text()
    viewer.scene.camera.zoom *= 8
    qtbot.waitUntil(lambda: "zoom in" not in scale.text())


def test_an_image_brings_its_labels_from_an_unnamed_project(panel, project, tmp_path):
    controller, other = panel.controller, write_image(tmp_path / "other.fits", star_field(STARS, seed=1))
    controller.open_files([other])
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    controller.open_project(project.folder)
    controller.open_files([other])
    assert (controller.project, project.labels.counts()) == (project, {2: 1})


def test_a_missing_image_can_be_removed(panel, project, image, tmp_path):
    project.add_images(write_image(tmp_path / "other.fits", star_field(STARS, seed=1)))
    image.unlink()
    panel.controller.open_project(project.folder)
    assert "stars.fits is missing" in notification_manager.records[-1].message
    panel.images.remove.native.click()
    assert panel.controller.frame.path.name == "other.fits"
