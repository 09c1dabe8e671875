"""The whole loop in the real window, by real mouse and key events. `--walk-image` runs it on a file of your own."""

import shutil

import numpy as np
import pytest
from astropy.table import Table
from hand import Hand
from skies import distances, positions

from nova_engine import Project
from nova_engine.imaging.quadrants import Quadrant
from nova_engine.imaging.zscale import zscale
from nova_engine.workflows.simulate import simulate
from nova_napari.dock import NovaDock
from nova_napari.layers.canvas import HEATMAP
from nova_napari.layers.markers import CANDIDATES, DETECTIONS, REJECTIONS, SOURCES

pytestmark = pytest.mark.skipif(not shutil.which("xdotool"), reason="needs X11 and xdotool")
PATIENCE = 120_000


def loneliest(points, others, count):
    """Those of the points that lie furthest from any other, so that a click on them is unambiguous."""
    gaps = [distances(point, others[np.any(others != point, axis=1)])[0] for point in points]
    return points[np.argsort(gaps)[::-1][:count]]


def test_open_review_label_retrain_export_and_reopen(viewer, qtbot, tmp_path, pytestconfig):
    if not (image := pytestconfig.getoption("walk_image")):
        simulate(image := tmp_path / "field.fits", "survey", 320, seed=1)
    (shots := pytestconfig.getoption("screenshots") or tmp_path).mkdir(parents=True, exist_ok=True)
    hand = Hand(qtbot, viewer)
    hand.focus(hand.window)

    # Open the panel and an image.
    hand.choose("Plugins", "Nova")
    qtbot.waitUntil(lambda: hand.window.findChild(NovaDock) is not None)
    panel = hand.window.findChild(NovaDock)
    controller = panel.controller
    hand.screenshot(shots / "1-empty.png")
    hand.click_on(panel.images.open_images)
    hand.answer_dialog(image.resolve())
    pixels, frame_layer = controller.frame.pixels, viewer.layers[image.name]
    assert frame_layer.contrast_limits == pytest.approx(zscale(pixels))

    # Candidates, and detections over the heatmap.
    qtbot.waitUntil(lambda: DETECTIONS in controller.marked, timeout=PATIENCE)
    assert [layer.name for layer in viewer.layers][1:4] == [HEATMAP, CANDIDATES.name, DETECTIONS.name]
    assert all(len(viewer.layers[marker.name].data) for marker in (CANDIDATES, DETECTIONS))
    before, heat_before = controller.marked[DETECTIONS], viewer.layers[HEATMAP].data.copy()
    assert heat_before[round(before.y[0]), round(before.x[0])] > 0.5
    hand.screenshot(shots / "2-detected.png")

    # One quadrant, with its own limits. A drag pans and labels nothing.
    height, width = pixels.shape
    hand.drag_sky(width / 2, height / 2, right=60)
    assert viewer.scene.camera.center[2] < width / 2 - 10
    hand.press("q")
    hand.press("q")
    part = Quadrant.UPPER_RIGHT.slices(pixels.shape)
    assert np.array_equal(frame_layer.data, pixels[part], equal_nan=True)
    assert frame_layer.contrast_limits == pytest.approx(zscale(pixels[part]))
    assert controller.project.labels.counts() == {}

    # Mark, reject and undo. Each is on disk at once.
    def on_disk():
        return Project.open(controller.project.folder).labels.on(controller.image.id)

    def inside(points):
        """Clear of the quadrant's edges, and of the notifications that napari shows along the bottom."""
        return points[((points > [width / 2 + 8, 0.58 * height]) & (points < [width - 8, height - 8])).all(axis=1)]

    *marks, rejected, mistake = loneliest(inside(before.centres), before.centres, 6)
    [candidate] = loneliest(inside(controller.marked[CANDIDATES].centres), before.centres, 1)
    for place in marks:
        hand.click_sky(*place)
    assert on_disk().sources == pytest.approx(np.array(marks))
    hand.click_sky(*rejected, holding="shift")
    hand.click_sky(*mistake, button=3)
    assert on_disk().rejections == pytest.approx(np.array([rejected, mistake]))
    hand.press("ctrl+z")
    assert on_disk().rejections == pytest.approx(np.array([rejected]))
    hand.tick(panel.review.switches[DETECTIONS.name])
    hand.click_sky(*candidate, button=3)
    assert on_disk().rejections[-1] == pytest.approx(candidate)
    hand.tick(panel.review.switches[DETECTIONS.name])
    hand.screenshot(shots / "3-labelled.png")

    # Retrain: Cancel keeps the model, and the window answers while it runs.
    hand.click_on(panel.training.retrain)
    qtbot.waitUntil(lambda: panel.training.progress.value > 10, timeout=PATIENCE)
    hand.click_on(panel.training.cancel)
    qtbot.waitUntil(lambda: panel.training.status.text() == "Cancelled. Using the bundled model.")
    hand.click_on(panel.training.retrain)
    qtbot.waitUntil(lambda: panel.training.progress.value > 10, timeout=PATIENCE)
    hand.click_sky(*mistake)
    assert controller.is_training
    assert len(on_disk().sources) == len(marks) + 1
    hand.screenshot(shots / "4-training.png")
    qtbot.waitUntil(lambda: panel.training.status.text().endswith("Using model 1."), timeout=PATIENCE)
    qtbot.waitUntil(lambda: not np.array_equal(viewer.layers[HEATMAP].data, heat_before[part]), timeout=PATIENCE)
    assert not np.array_equal(controller.marked[DETECTIONS].score, before.score)
    hand.screenshot(shots / "5-retrained.png")

    # Export.
    (out := tmp_path / "out").mkdir()
    hand.click_on(panel.catalog.export)
    hand.answer_dialog(out)
    qtbot.waitUntil(lambda: panel.catalog.status.text().startswith("Wrote"), timeout=PATIENCE)
    [table] = map(Table.read, out.iterdir())
    assert distances(marks, positions(table[table["VERDICT"] == "source"])).max() < 2
    assert distances(rejected, positions(table)) > 2
    assert ("ALPHA_J2000" in table.colnames) == (controller.frame.wcs is not None)

    # Save, close and reopen.
    hand.click_on(panel.images.save_as)
    hand.answer_dialog(tmp_path / "kept")
    hand.click_on(panel.images.close_project)
    assert not viewer.layers
    hand.click_on(panel.images.open_project)
    hand.answer_dialog(tmp_path / "kept")
    assert [len(controller.marked[marker]) for marker in (SOURCES, REJECTIONS)] == [len(marks) + 1, 2]
    assert panel.training.status.text().endswith("Using model 1.")
    hand.screenshot(shots / "6-reopened.png")
    hand.click_on(panel.training.roll_back)
    assert np.array_equal(controller.marked[DETECTIONS].columns, before.columns)
