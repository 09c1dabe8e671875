import os

import pytest

# Before napari loads, so that the developer's own settings are neither read nor written.

os.environ["NAPARI_CONFIG"] = ""


@pytest.fixture
def viewer(qtbot):
    import napari

    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 768)
    yield viewer
    viewer.window.remove_dock_widget("all")
    viewer.close()


@pytest.fixture
def panel(viewer):
    from nova_napari.dock import show_panel

    return show_panel(viewer)
