"""One window serves all the tests, and only the walk starts worker processes, since each takes seconds to start."""

import gc
import os

import pytest
from hand import settle, store_results
from thread_worker import ThreadWorker

from nova_engine import Detector

# Before napari loads, so that the developer's own settings are neither read nor written.
os.environ["NAPARI_CONFIG"] = ""


@pytest.fixture(scope="session")
def shared_viewer(qapp):
    import napari

    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 768)
    yield viewer
    viewer.window.remove_dock_widget("all")
    viewer.close()


@pytest.fixture
def viewer(shared_viewer, qtbot):
    return shared_viewer


@pytest.fixture
def panel(viewer, monkeypatch):
    from nova_napari.dock import show_panel

    monkeypatch.setattr("nova_napari.jobs.Worker", ThreadWorker)
    monkeypatch.setattr("nova_napari.layers.canvas._MADE_EARLY", ())  # Most tests have no use for those layers.
    gc.freeze()  # napari collects garbage whenever a layer goes, which is slow among all of torch's objects.
    # Without a graphics card, painting takes longer than all else. One picture at the end still runs that code.
    (window := viewer.window._qt_window).setUpdatesEnabled(False)
    yield show_panel(viewer)
    window.setUpdatesEnabled(True)
    window.grab()
    window.setUpdatesEnabled(False)
    panel = show_panel(viewer)
    panel.controller.close_project()
    panel.controller.canvas.stack.remove_cleared()
    panel.controller.overlays.generates_ellipses = False
    settle(panel)
    panel.tabs.setCurrentIndex(0)
    if panel.browser and panel.browser.isVisible():
        panel.toggle_browser()
    for layer in list(viewer.layers):
        panel.controller.canvas.stack.discard(layer)
    gc.unfreeze()


@pytest.fixture(scope="session")
def scored_frames():
    return {}


@pytest.fixture
def shown(panel, project, scored_frames, monkeypatch):
    """The controller, on a project whose results are stored already."""
    score = Detector.score

    def score_once(detector, exposure, *rest):
        if (checksum := exposure.frame.checksum) not in scored_frames:
            scored_frames[checksum] = score(detector, exposure, *rest)
        return scored_frames[checksum]

    with monkeypatch.context() as patch:
        patch.setattr(Detector, "score", score_once)
        store_results(project)
    panel.controller.open_project(project.folder)
    settle(panel)
    return panel.controller
