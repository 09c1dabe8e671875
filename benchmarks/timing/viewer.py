"""How long the window keeps the user waiting: with 100,000 detections, in a large project, and on a large frame.

Nova detects and measures a small crowded field, and its results are repeated over a mosaic of that field. Each figure
is given by the clock, and as the processor time of the window's own thread, which other programs change much less.
"""

import os
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from common import print_table

os.environ["NAPARI_CONFIG"] = ""
from qtpy.QtCore import QEventLoop, QTimer

import nova_engine as nova
from nova_engine.geometry.polygons import box_outline
from nova_engine.jobs.catalogs import MeasureImage
from nova_engine.jobs.images import store_notices
from nova_engine.jobs.job import Finished, Job, Lane
from nova_engine.jobs.projects import ImportLabels
from nova_engine.project.analysis import Analysis
from nova_engine.project.classifying import _features_result, stored_features
from nova_engine.simulation.files import simulate
from nova_engine.sources import Sources
from nova_napari import app, workspace
from nova_napari.console import measured_table
from nova_napari.dock import NovaDock
from nova_napari.paging import Contents
from nova_napari.widgets.tabs import TABS

FIELD, DETECTIONS, LARGE = 256, 100_000, 16_384
CLICKS = 5
TICK_MS, REST_SECONDS = 2, 0.15
"""An action has ended when the panel has been idle for this long."""


def clocks() -> np.ndarray:
    return 1000 * np.array([time.perf_counter(), time.thread_time()])


class Stopwatch:
    """Times actions in the panel, and keeps a row of the table for each."""

    def __init__(self, panel: NovaDock) -> None:
        self.panel, self.rows, self.ended = panel, [], 0.0
        self._rng = np.random.default_rng(0)

    def watch(self, action: Callable[[], object], until: Callable[[], bool] | None = None) -> np.ndarray:
        """Return the longest time between two turns of the event loop, from an action until all is drawn.

        With `until`, the watch ends as soon as that is true. `ended` is then the clock's time at the end of the work.
        """
        loop, timer, turns = QEventLoop(), QTimer(), [clocks()]

        def tick() -> None:
            turns.append(clocks())
            if until or self.panel.is_busy or len(turns) == 3:
                self.ended = time.perf_counter()
            if until() if until else time.perf_counter() > self.ended + REST_SECONDS:
                loop.quit()

        action()
        turns.append(clocks())
        timer.timeout.connect(tick)
        timer.start(TICK_MS)
        loop.exec()
        timer.stop()
        return np.diff(turns, axis=0).max(axis=0)

    def stall(self, name: str, action: Callable[[], object]) -> None:
        self.rows.append([f"longest stall: {name}", *self.watch(action).round().astype(int)])

    def drawn(self, action: Callable[[], object]) -> np.ndarray:
        """Return the time from an action to the frame that shows it."""
        start = clocks()
        action()
        self.panel.controller.canvas.stack.screen.grabFramebuffer()
        return clocks() - start

    def click(self, verdict: nova.Verdict = nova.Verdict.SOURCE) -> None:
        place = self.panel.controller.canvas.view.centre + self._rng.uniform(-100, 100, 2)
        self.panel.editor.click(*place, verdict, slack=2)

    def clicks(self, name: str, count: int = CLICKS) -> None:
        """Mark and reject by turns. Add the median time until a click shows, and the longest stall after any."""
        shown, verdicts = [], [nova.Verdict.SOURCE, nova.Verdict.REJECT] * count
        stalls = [
            self.watch(lambda verdict=verdict: shown.append(self.drawn(partial(self.click, verdict))))
            for verdict in verdicts[:count]
        ]
        self.rows.append([f"a click shows: {name}", *np.median(shown, axis=0).round().astype(int)])
        self.rows.append(["longest stall: after those clicks", *np.max(stalls, axis=0).round().astype(int)])


def mosaic_project(panel: NovaDock, folder: Path) -> tuple[nova.Project, Table]:
    """Repeat the image on show and all its results until there are 100,000 detections."""
    overlays, table = panel.controller.overlays, measured_table(panel.controller)
    copies = int(np.ceil(np.sqrt(DETECTIONS / len(table))))
    shifts = FIELD * np.indices((copies, copies)).reshape(2, -1).T

    def repeated(sources: Sources) -> Sources:
        return type(sources).join([sources.shifted(*shift) for shift in shifts])

    fits.writeto(folder / "mosaic.fits", np.tile(overlays.analysis.frame.pixels, (copies, copies)))
    project = nova.Project.create(folder / "project", folder / "mosaic.fits")
    analysis, found = Analysis(project, project.images.get(1)), overlays.detections
    features = np.tile(stored_features(overlays.analysis, found), (len(shifts), 1))
    found = replace(found, scored=repeated(found.scored))
    analysis.result("detections").store(found.scored.arrays | {"threshold": found.threshold})
    _features_result(analysis, found).store({"features": features})
    store_notices(analysis, [])
    candidates = repeated(overlays.analysis.stored_candidates()).columns
    project.results.of(analysis.image, "candidates", analysis.settings.sep).store({"ellipses": candidates})
    rows = len(table)
    table = table[np.tile(np.arange(rows), len(shifts))]
    for name, shift in zip(("X_IMAGE", "Y_IMAGE"), shifts.T, strict=True):
        table[name] += shift.repeat(rows)
    return project, table


def stand_in_for_the_view_worker(panel: NovaDock, table: Table) -> None:
    """Answer each request for the catalogue with this table, and detect nothing. That work is not the window's."""
    worker = panel.controller.jobs.workers[Lane.VIEW]

    def submit(job: Job[object]) -> None:
        worker._report(job, Finished(table if isinstance(job, MeasureImage) else None))

    worker.submit = submit


def among_many_detections(watch: Stopwatch, project: nova.Project) -> None:
    panel, controller, press = watch.panel, watch.panel.controller, watch.panel.controller.keys.press
    view = controller.canvas.view
    watch.stall("closing a project", controller.close_project)
    watch.stall("opening the mosaic", partial(controller.open_project, project.folder))
    watch.clicks("the whole mosaic in view")
    middle = view.centre
    for zoom in (1, 4):
        watch.stall(f"zooming to {zoom} x", partial(view.look_at, *middle, zoom))
        watch.clicks(f"at {zoom} x")
    watch.stall("zooming out", view.fit)
    watch.stall("undo", panel.editor.undo)
    watch.stall("giving a class", partial(press, "2"))
    watch.stall("moving the threshold", partial(controller.overlays.set_threshold, 0.6))
    watch.stall("storing the threshold", partial(controller.change_settings, threshold=None))
    for key, name in (("H", "the confidence map"), ("C", "all of SEP's candidates"), ("W", "hiding the overlays")):
        watch.stall(name, partial(press, key))
        watch.watch(partial(press, key))
    watch.stall("asinh and smoothing", partial(controller.picture.set_display, stretch="asinh", smoothing=2))
    watch.stall("the next quadrant", partial(press, "Q"))
    watch.watch(partial(controller.picture.set_display, stretch="zscale", smoothing=0))
    watch.watch(partial(controller.show_image, 1))
    for title in sorted(TABS.keys() - {"Label", "Review"}):
        watch.stall(f"first opening the {title} tab", partial(panel.tab, title))
    panel.tab("Label")
    watch.stall("opening the table and the plot", panel.toggle_browser)
    watch.stall("sorting the table", partial(panel.browser.table.rows.sort, 3))
    panel.browser.filter.setText("SNR_WIN > 10")
    watch.stall("filtering it", panel.browser.filter.editingFinished.emit)
    watch.stall("a lasso round all", partial(panel.browser.scatter.lasso, box_outline(np.full(2, -99), np.full(2, 99))))
    watch.stall("a Points layer of them", panel.browser.menu.entries()["Add as a Points layer"])
    watch.watch(partial(controller.canvas.stack.discard, controller.viewer.layers[-1]))
    watch.stall("the selection in the gallery", partial(panel.reviewer.page.show, Contents.SELECTION))
    watch.stall("accepting a page", panel.reviewer.page.accept)
    panel.tab("Label")
    watch.watch(partial(panel.editor.select, None))
    watch.clicks("with the table open", 3)
    watch.watch(panel.toggle_browser)


def among_many_labels(watch: Stopwatch, table: Table, folder: Path) -> None:
    controller = watch.panel.controller
    Table(table["X_IMAGE", "Y_IMAGE"].as_array()).write(folder / "labels.fits")
    clicking = QTimer()
    clicking.timeout.connect(lambda: watch.click() if controller.jobs.under_way(Lane.LABELS) else None)
    clicking.start(500)
    job = ImportLabels(controller.project, 1, folder / "labels.fits", "source")
    watch.stall("clicking while 100,000 labels are imported", partial(controller.jobs.submit, job))
    clicking.stop()
    assert len(controller.overlays.labels.ids) > DETECTIONS
    watch.clicks("among those labels", 4)
    watch.stall("undo among them", watch.panel.editor.undo)
    watch.stall("selecting all", partial(watch.panel.editor.select, controller.canvas.view.outline()))
    watch.stall("rejecting all", partial(controller.keys.press, "K"))


def grow_to_lamost_det(project: nova.Project) -> None:
    """Give a project 18,400 images and 700,000 labels. Only the first image has a file."""
    with closing(sqlite3.connect(project.folder / "project.sqlite")) as connection, connection:
        images = ((f"q{number}", f"/q{number}.fits", f"q{number}.fits", str(number)) for number in range(18_399))
        connection.executemany("INSERT INTO images VALUES (NULL, ?, ?, ?, 0, 512, 512, ?, 0, 0, 0)", images)
        edit = connection.execute("INSERT INTO edits (description) VALUES ('import')").lastrowid
        labels = ((1 + number // 38 % 18_400, number % 250, number % 249, edit) for number in range(700_000))
        connection.executemany(
            "INSERT INTO labels (image, x, y, added_by, click_x, click_y, verdict) VALUES (?, ?, ?, ?, 0, 0, 'source')",
            labels,
        )


def main(folder: Path) -> None:
    workspace.user_data_path = lambda *_, **__: folder
    simulate(folder / "field.fits", "crowded", FIELD, seed=1)
    viewer, panel = app.open_window([folder / "field.fits"])
    controller, watch = panel.controller, Stopwatch(panel)
    watch.stall("the first image, its detection and its classes", lambda: None)
    small, (mosaic, table) = controller.project, mosaic_project(panel, folder)
    stand_in_for_the_view_worker(panel, table)
    among_many_detections(watch, mosaic)
    among_many_labels(watch, table, folder)

    watch.watch(controller.close_project)
    grow_to_lamost_det(small)
    watch.stall("opening 18,400 images with 700,000 labels", partial(controller.open_project, small.folder))
    watch.clicks("in that project", 3)
    fits.writeto(folder / "large.fits", np.tile(controller.frame.pixels, (LARGE // FIELD,) * 2))
    watch.watch(controller.close_project)
    watch.stall(f"opening a frame of {LARGE:,} px", partial(controller.open_files, [folder / "large.fits"]))
    watch.stall("zooming in on it", partial(controller.canvas.view.look_at, 8000, 8000, 1))
    print_table([f"ms, with {len(table):,} detections", "clock", "window's thread"], watch.rows)
    controller.close()
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
