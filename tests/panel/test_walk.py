"""The whole loop in the real window, by real mouse and key events. `--walk-image` runs it on a file of your own."""

import shutil
from functools import partial

import numpy as np
import pytest
from astropy.table import Table
from hand import Hand, choose, settle, wait_for
from qtpy.QtCore import QPointF
from skies import distances, positions
from thread_worker import ThreadWorker

from nova_engine import Project, retrain
from nova_engine.display.quadrants import Quadrant
from nova_engine.display.zscale import zscale
from nova_engine.jobs.job import Lane
from nova_engine.jobs.worker import Worker
from nova_engine.simulation.files import simulate
from nova_napari.dock import NovaDock
from nova_napari.layers.markers import DETECTIONS, GAINED, REJECTIONS, SOURCES
from nova_napari.layers.stack import HEATMAP
from nova_napari.widgets.display import DisplaySection
from nova_napari.widgets.inspector import SourceFigures
from nova_napari.widgets.overview import Overview
from nova_napari.widgets.photometry import ExportSection
from nova_napari.widgets.review import ReviewTab
from nova_napari.widgets.training import ModelsSection, RetrainSection

pytestmark = pytest.mark.skipif(not shutil.which("xdotool"), reason="needs X11 and xdotool")


def loneliest(points, others, count):
    """Return those of the points that lie furthest from any other, so that a click on them is unambiguous."""
    gaps = [distances(point, others[np.any(others != point, axis=1)])[0] for point in points]
    return points[np.argsort(gaps)[::-1][:count]]


class Walk:
    """Each step starts where the one before it ended."""

    def __init__(self, viewer, image, folder, trainer):
        self.trainer = trainer
        self.viewer, self.image, self.folder, self.hand = viewer, image, folder, Hand(viewer)

    def on_disk(self):
        return Project.open(self.controller.project.folder).labels.on(self.controller.image.id)

    def open(self):
        hand = self.hand
        self.viewer.window.remove_dock_widget("all")
        hand.focus(hand.window)
        hand.choose("Plugins", "Source finder")
        wait_for(lambda: hand.window.findChild(NovaDock) is not None)
        self.panel = hand.window.findChild(NovaDock)
        self.controller, self.overlays = self.panel.controller, self.panel.controller.overlays
        hand.click_on(self.panel.welcome.images)
        hand.answer_dialog(self.image.resolve())
        settle(self.panel)
        self.pixels, self.layer = self.controller.frame.pixels, self.viewer.layers[self.image.name]
        self.before = self.overlays.listed
        assert not self.panel.status.progress.isVisible()

    def look(self):
        hand, viewer, (height, width) = self.hand, self.viewer, self.pixels.shape
        hand.do("mousemove", *hand.on_screen(*self.before.centres[0]), "key", "h")
        wait_for(lambda: HEATMAP in viewer.layers)
        hand.press("w")
        assert [layer.name for layer in viewer.layers if layer.visible] == [self.image.name]
        hand.do("key", "w", "key", "h")
        # A right-drag changes the limits and not the zoom, and a drag pans. Neither labels anything.
        zoom, (low, _) = viewer.scene.camera.zoom, self.layer.contrast_limits
        hand.drag_sky(width / 2, height / 2, right=60, button=3)
        assert (self.layer.contrast_limits[0] > low, viewer.scene.camera.zoom) == (True, pytest.approx(zoom))
        hand.drag_sky(width / 2, height / 2, right=60)
        assert viewer.scene.camera.center[2] < width / 2 - 10
        hand.do("key", "q", "key", "q")
        part = Quadrant.UPPER_RIGHT.slices(self.pixels.shape)
        assert np.array_equal(self.layer.data, self.pixels[part], equal_nan=True)
        assert self.layer.contrast_limits == pytest.approx(zscale(self.controller.frame.good_pixels[part]))
        assert self.controller.project.labels.counts() == {}

    def label(self):
        hand, centres, size = self.hand, self.before.centres, np.array(self.pixels.shape[::-1])
        inside = centres[((centres > 0.58 * size) & (centres < size - 8)).all(axis=1)]
        [self.faintest] = loneliest(inside[-3:], centres, 1)
        *self.marks, mistake = loneliest(inside[:-3], centres, 4)
        # No click goes through a layer that hides the image.
        cover = self.viewer.add_image(np.ones(self.pixels.shape), name="cover")
        hand.click_sky(*mistake)
        assert (len(self.on_disk().points), self.panel.status.message.text()[:13]) == (0, "'cover' hides")
        self.controller.canvas.stack.discard(cover)
        self.controller.show_quadrant(Quadrant.UPPER_RIGHT)
        for place in self.marks:
            hand.click_sky(*place)
        assert self.on_disk().sources == pytest.approx(np.array(self.marks))
        hand.click_sky(*mistake, button=3)
        hand.press("ctrl+z")
        hand.click_sky(*self.faintest, holding="shift")
        assert self.on_disk().rejections == pytest.approx(np.array([self.faintest]))
        # A box, and a lasso. Neither pans, and each is one step to undo.
        centre, counts = self.viewer.scene.camera.center, []
        for holding in ("ctrl", "ctrl+shift"):
            hand.trace_sky(np.array([[0.55, 0.6], [0.95, 0.6], [0.95, 0.95]]) * size, holding)
            hand.press("k")
            counts.append(len(self.on_disk().rejections))
            hand.press("ctrl+z")
        assert counts[0] > counts[1] > len(self.on_disk().rejections) == 1
        assert self.viewer.scene.camera.center == centre

    def measure(self):
        hand, panel = self.hand, self.panel
        hand.click_sky(*self.marks[0], holding="ctrl")
        assert panel.tabs.tabText(panel.tabs.currentIndex()) == "Source"
        hand.press("t")
        wait_for(lambda: self.controller.measurements.is_current)
        catalog, table, scatter = self.controller.measurements.catalog, panel.browser.table, panel.browser.scatter
        assert catalog.sources.centres[table.rows.rows[table.currentIndex().row()]] == pytest.approx(
            self.marks[0], abs=0.5
        )
        assert "Fitted flux" in panel.section(SourceFigures).figures.text()
        assert hand.window.height() <= 768
        # A lasso round the right half of the plot.
        (left, right), (bottom, top) = scatter.box.viewRange()
        middle, edge = (left + right) / 2, right - 0.01 * (right - left)
        low, high = bottom + 0.1 * (top - bottom), top - 0.1 * (top - bottom)
        corners = [QPointF(*corner) for corner in ((middle, low), (edge, low), (edge, high), (middle, high))]
        places = [scatter.plot.mapToGlobal(scatter.plot.mapFromScene(scatter.box.mapViewToScene(c))) for c in corners]
        hand.trace([(place.x(), place.y()) for place in places])
        rows = catalog.rows_of(panel.editor.selection)
        assert len(rows) > 1
        assert scatter.points[rows, 0].min() > middle - 0.02 * (right - left)
        hand.click_sky(*self.marks[0])
        assert not panel.editor.has_selection
        hand.press("t")
        # A click lands on its source while the image is turned.
        hand.open_tab(panel, "View")
        hand.tick(north_up := panel.section(DisplaySection).form.fields["north_up"])
        x, y, _ = self.controller.canvas.view.to_world @ [*self.marks[1], 1]
        hand.click_sky(x, y, holding="ctrl")
        assert panel.editor.focus.centres[0] == pytest.approx(self.marks[1])
        north_up.value = False
        overview = panel.section(Overview)
        hand.click_on(overview, overview.boxes()[0].center().toPoint())
        assert self.controller.canvas.view.centre == pytest.approx(0.75 * np.array(self.pixels.shape[::-1]), rel=0.02)

    def review(self):
        hand, labels = self.hand, len(self.on_disk().points)
        hand.press("g")
        wait_for(lambda: self.panel.reviewer.question is not None)
        hand.press("j")
        assert len(self.on_disk().points) == labels + 1
        hand.press("ctrl+z")
        # In the gallery, a click corrects a stamp and Enter stores the page.
        tab, page = self.panel.section(ReviewTab), self.panel.reviewer.page
        hand.click_on(tab.case.gallery)
        wait_for(lambda: page.tiles)
        hand.click_on(tab.gallery.grid, tab.gallery.grid.cell(0).center())
        assert page.tiles[0].is_corrected
        hand.press("Return")
        assert len(self.on_disk().points) > labels + 1
        hand.press("ctrl+z")
        self.panel.editor.inspect(None)

    def retrain(self):
        hand, panel, jobs = self.hand, self.panel, self.controller.jobs
        settle(panel)
        self.controller.show_image(self.controller.image.id)
        hand.open_tab(panel, "Learn")
        learn, models = panel.section(RetrainSection), panel.section(ModelsSection)
        settle(panel)
        hand.click_on(learn.retrain)
        hand.click_on(panel.status.cancel)
        wait_for(lambda: panel.status.message.text() == "Cancelled.")
        assert len(self.controller.project.models.history()) == 1
        jobs.workers[Lane.TRAINING] = self.trainer(jobs._bridge.reported.emit)
        hand.click_on(learn.retrain)
        hand.click_sky(*self.marks[0], button=3)
        assert (len(jobs.under_way(Lane.TRAINING)), len(self.on_disk().rejections)) == (1, 2)
        hand.press("ctrl+z")
        settle(panel)
        assert self.controller.project.models.get(1).report().headline in learn.report.text()
        # Whether so few labels make a model that is put into use is Retrain's affair. A user may choose it anyway.
        choose(models.in_use, "model 1")
        settle(panel)
        hand.click_on(learn.see_changes)
        wait_for(lambda: self.overlays.compared_with == 0 and GAINED in self.overlays.marked)
        assert learn.changes.text().startswith("On this image")

    def export_and_reopen(self):
        hand, panel = self.hand, self.panel
        (out := self.folder / "out").mkdir()
        hand.open_tab(panel, "Measure")
        hand.click_on(panel.section(ExportSection).export)
        hand.answer_dialog(out)
        settle(panel)
        [table] = map(Table.read, out.glob("*.cat.fits"))
        assert distances(self.marks, positions(table[table["VERDICT"] == "source"])).max() < 2
        assert distances(self.faintest, positions(table)) > 2
        hand.pick(panel.images.project_menu, "Save")
        hand.answer_dialog(self.folder / "kept")
        settle(panel)
        hand.pick(panel.images.project_menu, "Close")
        wait_for(lambda: not self.viewer.layers)
        hand.click_on(panel.welcome.projects)
        hand.answer_dialog(self.folder / "kept")
        settle(panel)
        assert [len(self.overlays.marked[marker]) for marker in (SOURCES, REJECTIONS)] == [len(self.marks), 1]
        hand.open_tab(panel, "Learn")
        hand.click_on(panel.section(ModelsSection).roll_back)
        assert len(self.overlays.marked[DETECTIONS]) == len(self.before) - 1


def test_open_label_measure_review_retrain_export_and_reopen(viewer, panel, tmp_path, pytestconfig, monkeypatch):
    monkeypatch.setattr("nova_napari.jobs.Worker", Worker)
    viewer.window._qt_window.setUpdatesEnabled(True)
    trainer = Worker
    if not (image := pytestconfig.getoption("walk_image")):
        # A short training is enough for the window, and only a thread can be told to keep it short.
        trainer = ThreadWorker
        monkeypatch.setattr("nova_engine.retraining.retrain.retrain", partial(retrain, steps=20))
        simulate(image := tmp_path / "simulated-survey.fits", "survey", 320, seed=1)
    walk = Walk(viewer, image, tmp_path, trainer)
    for step in (walk.open, walk.look, walk.label, walk.measure, walk.review, walk.retrain, walk.export_and_reopen):
        step()
    viewer.window.remove_dock_widget(walk.panel)
