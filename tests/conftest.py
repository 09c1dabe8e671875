from pathlib import Path

import pytest
from skies import STARS, star_field, write_image

import nova_engine as nova


def pytest_addoption(parser):
    parser.addoption("--walk-image", type=Path, help="walk through the window on this FITS file")


@pytest.fixture(autouse=True)
def private_workspace(tmp_path, monkeypatch):
    """Keep tests out of the developer's own unnamed projects."""
    monkeypatch.setattr("nova_napari.workspace.user_data_path", lambda *_, **__: tmp_path / "workspace")


@pytest.fixture
def image(tmp_path):
    """A frame that is wider than it is high, so that swapped axes show."""
    return write_image(tmp_path / "stars.fits", star_field(STARS))


@pytest.fixture
def project(tmp_path, image):
    return nova.Project.create(tmp_path / "project", [image])


@pytest.fixture(scope="session")
def detector():
    return nova.Detector(device="cpu")
