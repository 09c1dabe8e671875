"""The whole loop in the real window, by real mouse and key events. It also takes the tutorial's pictures.

`--walk-image` runs it on a file of your own, and `--screenshots` keeps the pictures.
"""

import shutil

import numpy as np
import pytest
from astropy.table import Table
from hand import Hand
from skies import distances, positions

from nova_engine import Project
from nova_engine.display.quadrants import Quadrant
from nova_engine.display.zscale import zscale
from nova_engine.simulation.files import simulate
from nova_napari.dock import NovaDock
from nova_napari.layers.markers import CANDIDATES, DETECTIONS, REJECTIONS, SOURCES
from nova_napari.layers.stack import HEATMAP

pytestmark = pytest.mark.skipif(not shutil.which("xdotool"), reason="needs X11 and xdotool")
PATIENCE = 120_000


def loneliest(points, others, count):
    """Those of the points that lie furthest from any other, so that a click on them is unambiguous."""
    gaps = [distances(point, others[np.any(others != point, axis=1)])[0] for point in points]
    return points[np.argsort(gaps)[::-1][:count]]


def test_open_review_label_retrain_export_and_reopen(viewer, qtbot, tmp_path, pytestconfig):
    if not (image := pytestconfig.getoption("walk_image")):
        simulate(image := tmp_path / "simulated-survey.fits", "survey", 320, seed=1)
    (shots := pytestconfig.getoption("screenshots") or tmp_path).mkdir(parents=True, exist_ok=True)
    hand = Hand(qtbot, viewer)
    hand.focus(hand.window)

    def wait(condition):
        qtbot.waitUntil(condition, timeout=PATIENCE)

    # Open the panel and an image.
    hand.choose("Plugins", "Nova")
    wait(lambda: hand.window.findChild(NovaDock) is not None)
    panel = hand.window.findChild(NovaDock)
    controller, overlays = panel.controller, panel.controller.overlays
    hand.screenshot(shots / "empty.png")
    hand.click_on(panel.images.open_images)
    hand.answer_dialog(image.resolve())
    pixels, frame_layer = controller.frame.pixels, viewer.layers[image.name]
    assert frame_layer.contrast_limits == pytest.approx(zscale(pixels))

    # Candidates, and detections over the heatmap.
    wait(lambda: DETECTIONS in overlays.marked and controller.canvas.is_drawn)
    assert [layer.name for layer in viewer.layers][1:4] == [HEATMAP, CANDIDATES.name, DETECTIONS.name]
    before = overlays.marked[DETECTIONS]
    hand.screenshot(shots / "detected.png")
    hand.do("mousemove", *hand.on_screen(*before.centres[0]), "key", "w")
    assert [layer.name for layer in viewer.layers if layer.visible] == [image.name]
    hand.press("w")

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

    *marks, mistake = loneliest(inside(before.centres), before.centres, 5)
    [faintest] = loneliest(inside(before.centres)[-3:], before.centres, 1)
    marks = [place for place in marks if any(place != faintest)]
    for place in marks:
        hand.click_sky(*place)
    assert on_disk().sources == pytest.approx(np.array(marks))
    hand.click_sky(*mistake, button=3)
    hand.press("ctrl+z")
    hand.click_sky(*faintest, holding="shift")
    assert on_disk().rejections == pytest.approx(np.array([faintest]))

    # A box, and a lasso. Neither pans, and each is one step to undo.
    centre, corners = viewer.scene.camera.center, np.array([[0.55, 0.6], [0.95, 0.6], [0.95, 0.95]]) * (width, height)
    counts = []
    for holding in ("ctrl", "ctrl+shift"):
        hand.trace_sky(corners, holding)
        if holding == "ctrl":
            hand.screenshot(shots / "labelled.png")
        hand.press("k")
        counts.append(len(on_disk().rejections))
        hand.press("ctrl+z")
    assert counts[0] > counts[1] > len(on_disk().rejections) == 1
    assert viewer.scene.camera.center == centre

    # The table, and the queue by its keys.
    hand.click_sky(*marks[0], holding="ctrl")
    table = hand.open_tab(panel, "Table")
    assert table.model.ellipses.centres[table.table.currentIndex().row()] == pytest.approx(marks[0])
    hand.screenshot(shots / "table.png")
    hand.open_tab(panel, "Look")
    hand.screenshot(shots / "look.png")
    hand.press("g")
    wait(lambda: panel.reviewer.question is not None)
    hand.screenshot(shots / "queue.png")
    hand.press("u")
    hand.press("0")
    hand.press("j")
    assert (len(on_disk().sources), len(on_disk().points), panel.reviewer.place) == (len(marks) + 1, len(marks) + 2, 1)

    # Retrain: Cancel keeps the model, and the window answers while it runs.
    hand.press("q")
    hand.press("q")
    learn = hand.open_tab(panel, "Learn")
    hand.click_on(learn.retrain)
    wait(lambda: "s left" in panel.status.message.text())
    hand.click_on(panel.status.cancel)
    wait(lambda: panel.status.message.text() == "Cancelled.")
    assert learn.in_use.text() == "Using the bundled model."
    hand.click_on(learn.retrain)
    wait(lambda: "s left" in panel.status.message.text())
    hand.click_sky(*marks[0], button=3)
    assert controller.jobs.training.jobs
    assert len(on_disk().rejections) == 2
    hand.press("ctrl+z")
    wait(lambda: learn.in_use.text() == "Using model 1." and DETECTIONS in overlays.marked)
    assert not np.array_equal(overlays.marked[DETECTIONS].score, before.score)
    hand.screenshot(shots / "retrained.png")

    # Completeness, and the export.
    (out := tmp_path / "out").mkdir()
    export = hand.open_tab(panel, "Export")
    hand.click_on(export.completeness)
    hand.answer_dialog(out)
    hand.click_on(export.export)
    hand.answer_dialog(out)
    wait(lambda: panel.status.message.text().startswith("Wrote"))
    panel.status.message.clear()  # It names a scratch folder.
    hand.screenshot(shots / "export.png")
    [table] = map(Table.read, out.glob("*.cat.fits"))
    assert distances(marks, positions(table[table["VERDICT"] == "source"])).max() < 2
    assert distances(faintest, positions(table)) > 2
    assert ("ALPHA_J2000" in table.colnames) == (controller.frame.wcs is not None)

    # Save, close and reopen.
    hand.click_on(panel.images.save_as)
    hand.answer_dialog(tmp_path / "kept")
    hand.click_on(panel.images.close_project)
    assert not viewer.layers
    hand.click_on(panel.images.open_project)
    hand.answer_dialog(tmp_path / "kept")
    assert [len(overlays.marked[marker]) for marker in (SOURCES, REJECTIONS)] == [len(marks) + 1, 1]
    assert hand.open_tab(panel, "Learn").in_use.text() == "Using model 1."
    hand.click_on(learn.roll_back)
    assert np.array_equal(overlays.marked[DETECTIONS].columns, before.columns)
