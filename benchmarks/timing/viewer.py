"""The panel's response with 100,000 detections, and in a project of LAMOST-DET's size."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from astropy.io import fits
from common import print_table

os.environ["NAPARI_CONFIG"] = ""
import napari
from qtpy.QtCore import QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import nova_engine as nova
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.jobs.images import store_notices
from nova_engine.jobs.job import Lane
from nova_engine.project.analysis import Analysis
from nova_engine.project.labels import Label
from nova_engine.sources import Sources
from nova_napari import workspace
from nova_napari.dock import NovaDock, show_panel

SIDE, DETECTIONS = 4096, 100_000


def window() -> napari.Viewer:
    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 768)
    return viewer


def shown(viewer: napari.Viewer, action: Callable[[], object]) -> float:
    """Milliseconds from an action to the frame that shows it."""
    start = time.perf_counter()
    action()
    viewer.window._qt_viewer.canvas.native.grabFramebuffer()
    return 1000 * (time.perf_counter() - start)


def pan(viewer: napari.Viewer) -> float:
    camera = viewer.scene.camera
    return float(
        np.median(
            [shown(viewer, lambda: setattr(camera, "center", np.add(camera.center, (0, 3, 3)))) for _ in range(11)]
        )
    )


def longest_stall(panel: NovaDock, action: Callable[[], object]) -> float:
    """In milliseconds, between two turns of the event loop, until all is drawn."""
    turns, timer = [time.perf_counter()], QTimer()
    timer.timeout.connect(lambda: turns.append(time.perf_counter()))
    timer.start(0)
    action()
    for _ in range(2):
        QApplication.processEvents()
        while not panel.controller.canvas.is_drawn:
            QApplication.processEvents()
    return 1000 * float(np.diff([*turns, time.perf_counter()]).max())


def busy_project(folder: Path, rng: np.random.Generator) -> nova.Project:
    fits.writeto(folder / "frame.fits", rng.standard_normal((SIDE, SIDE), np.float32))
    project = nova.Project.create(folder / "project", folder / "frame.fits")
    analysis = Analysis(project, project.images.get(1))
    found = Sources.at(Ellipses.circles(rng.uniform(0, SIDE - 1, (DETECTIONS, 2)), 1.5), score=0.9, confidence=0.9)
    analysis.result("detections").store(found.arrays | {"threshold": 0.5})
    store_notices(analysis, [])
    project.results.of(analysis.image, "candidates", analysis.settings.sep).store({"ellipses": found[::2].columns})
    return project


def grow_to_lamost_det(project: nova.Project) -> None:
    """18,400 images and 700,000 labels. Only the first image has a file."""
    with closing(sqlite3.connect(project.folder / "project.sqlite")) as connection, connection:
        images = ((f"q{number}", f"/q{number}.fits", f"q{number}.fits", str(number)) for number in range(18_399))
        connection.executemany("INSERT INTO images VALUES (NULL, ?, ?, ?, 0, 512, 512, ?, 0, 0, 0)", images)
        edit = connection.execute("INSERT INTO edits (description) VALUES ('import')").lastrowid
        labels = ((1 + number % 18_400, number % 500, number % 499, edit) for number in range(700_000))
        connection.executemany(
            "INSERT INTO labels VALUES (NULL, ?, ?, ?, 0, 0, 'source', ?, NULL, NULL, NULL, NULL, NULL, NULL, 0)",
            labels,
        )


def main(folder: Path) -> None:
    rng, workspace.user_data_path = np.random.default_rng(0), lambda *_, **__: folder
    project, rows = busy_project(folder, rng), []
    shown(first := window(), lambda: first.add_image(np.eye(9)))  # So that neither side pays for napari's first start.
    first.close()

    start, bare = time.perf_counter(), window()
    shown(bare, lambda: bare.add_image(fits.getdata(folder / "frame.fits").astype("f4")))
    rows.append(["bare napari: window and frame", 1000 * (time.perf_counter() - start)])
    QTest.qWait(200)
    rows.append(["bare napari: a frame of a pan", pan(bare)])
    corners = Ellipses.circles(rng.uniform(0, SIDE, (10_000, 2)), 4).boxes()
    rows.append(
        ["Shapes layer: adding 10,000 ellipses", shown(bare, lambda: bare.add_shapes(corners, shape_type="ellipse"))]
    )
    rows.append(["Shapes layer: adding one more", shown(bare, lambda: bare.layers[-1].add_ellipses(corners[0]))])
    bare.close()

    start, viewer = time.perf_counter(), window()
    panel = show_panel(viewer)
    shown(viewer, lambda: panel.controller.open_project(project.folder))
    rows.append(["Nova: window, panel and frame", 1000 * (time.perf_counter() - start)])
    rows.append(["Nova: longest stall as the overlays first come", longest_stall(panel, lambda: None)])

    def click() -> float:
        return float(
            np.median(
                [
                    shown(viewer, lambda: panel.editor.click(*rng.uniform(1900, 2200, 2), nova.Verdict.SOURCE, 2))
                    for _ in range(7)
                ]
            )
        )

    for name, zoom in (("whole frame", panel.controller.canvas.view.zoom), ("3,000 in view", 1.0), ("zoomed in", 2)):
        rows.append(
            [
                f"Nova, {name}: longest stall after a zoom",
                longest_stall(panel, lambda zoom=zoom: panel.controller.canvas.view.look_at(2048, 2048, 1.01 * zoom)),
            ]
        )
        rows += [[f"Nova, {name}: a click", click()], [f"Nova, {name}: a frame of a pan", pan(viewer)]]
    project.labels.add([Label(1, x, y, nova.Verdict.SOURCE) for x, y in rng.uniform(0, SIDE - 1, (DETECTIONS, 2))], "")
    longest_stall(panel, panel.controller.overlays.load_labels)
    rows.append(["Nova: a click among 100,000 labels", click()])
    project.labels.undo()
    panel.controller.close_project()
    grow_to_lamost_det(project)
    rows.append(
        [
            "Nova: opening 18,400 images with 700,000 labels",
            shown(viewer, lambda: panel.controller.open_project(project.folder)),
        ]
    )
    longest_stall(panel, lambda: None)
    rows.append(["Nova: a click in that project", click()])
    fits.writeto(folder / "large.fits", np.tile(fits.getdata(folder / "frame.fits"), (4, 4)))
    panel.controller.close_project()
    rows.append(
        ["Nova: opening a 16k frame", shown(viewer, lambda: panel.controller.open_files([folder / "large.fits"]))]
    )
    panel.controller.jobs.workers[Lane.VIEW].cancel()
    panel.controller.canvas.view.look_at(8000, 8000, 1)
    rows.append(["Nova: a frame of a pan on it", pan(viewer)])
    print_table(["on a 4096 px frame", "ms"], [[name, round(value)] for name, value in rows])
    viewer.window.remove_dock_widget(panel)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
