"""What each released version wrote, in tests/formats/, still opens whole."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import torch

import nova_engine as nova

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(params=sorted(path.name for path in FORMATS.iterdir()))
def stored(request, tmp_path):
    return nova.Project.open(shutil.copytree(FORMATS / request.param, tmp_path / "stored") / "project")


def test_labels_their_history_and_removed_images_are_all_there(stored):
    labels = stored.labels.on(1)
    assert (labels.sources.tolist(), labels.rejections.tolist()) == ([[10, 9]], [[30, 20]])
    assert labels.checksum == "45d184083126ab67"  # The LABELSUM that release 0.2.1 gives these labels.
    assert stored.labels.redo() == "source at 40.0, 5.0 on a.fits"
    for _ in range(3):
        stored.labels.undo()
    assert stored.labels.on(1).sources.tolist() == [[10, 9], [30, 20]]
    stored.labels.redo(), stored.labels.redo()
    stored.add_images(stored.folder.parent / "b.fits")
    assert stored.labels.counts() == {1: 2, 2: 1}
    assert stored.images.get(1).read().pixels.shape == (32, 48)


def test_the_model_gives_what_it_gave(stored):
    model = nova.Detector(stored.models.current()).model
    [output] = model.network.trainable()(torch.arange(256.0).view(1, 16, 16).sin() * 9)
    assert model.threshold == 0.4
    assert output[0, :4, 7, 9].tolist() == pytest.approx([-4.21231, 0.01762, 0.03526, 0.02275], abs=1e-5)


def test_the_tables_are_those_of_a_new_project_and_it_retrains(stored, project):
    def schema(of):
        with closing(sqlite3.connect(of.folder / "project.sqlite")) as connection:
            return set(connection.execute("SELECT name, sql FROM sqlite_schema"))

    assert schema(stored) == schema(project)
    assert nova.retrain(stored, steps=1).exists()


def test_classes_and_automatic_labels_of_format_3_are_there(tmp_path):
    stored = nova.Project.open(shutil.copytree(FORMATS / "3", tmp_path / "stored") / "project")
    assert stored.labels.on(1).class_names.tolist() == ["H\N{GREEK SMALL LETTER ALPHA} knot", ""]
    stored.add_images(stored.folder.parent / "b.fits")
    assert stored.labels.on(2).automatic.tolist() == [True]
    while stored.labels.undo() != "merging of disc into H\N{GREEK SMALL LETTER ALPHA} knot":
        assert stored.labels.edits_made()
    assert (stored.classes.get("disc").colour, stored.labels.on(1).class_names.tolist()) == ("#123456", ["disc"])
