"""Kills at random moments, a full disk, and two writers at once."""

import errno
import multiprocessing
import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import nova_engine as nova
from nova_engine.catalog.formats import write_catalog
from nova_engine.errors import USER_ERRORS
from nova_engine.project.labels import Label

resource = pytest.importorskip("resource", reason="needs fork, and a limit on the size of files")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
IN_A_GESTURE = 5


def gesture(project, number, row=0):
    labels = [
        Label(1, 3.0 * number, 3.0 * (place + IN_A_GESTURE * row), nova.Verdict.SOURCE) for place in range(IN_A_GESTURE)
    ]
    project.labels.add(labels, f"gesture {number}")


def work(project, done):
    """As the window labels, the worker stores a result, and an export writes."""
    for number in count(project.labels.edits_made()):
        gesture(project, number)
        done.value = number + 1
        project.results.of(project.images.get(1), "test").store({"values": np.full(50_000, number)})
        write_catalog(Table({"NUMBER": np.full(50_000, number)}), project.folder / "out.fits")


def is_sound(project):
    with closing(sqlite3.connect(project.folder / "project.sqlite")) as connection:
        return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_200_kills_lose_at_most_the_gesture_in_progress(project):
    rng, done = np.random.default_rng(0), FORK.RawValue("i", 0)
    write_catalog(Table({"NUMBER": np.zeros(50_000)}), project.folder / "out.fits")
    (result := project.results.of(project.images.get(1), "test")).store({"values": np.zeros(50_000)})
    for _ in range(200):
        (child := FORK.Process(target=work, args=(project, done))).start()
        time.sleep(rng.uniform(0, 0.06))
        child.kill()
        child.join()
        reopened = nova.Project.open(project.folder)
        assert (edits := reopened.labels.edits_made()) >= done.value
        assert reopened.labels.count_on(1) == IN_A_GESTURE * edits
        assert len(Table.read(project.folder / "out.fits")) == len(result.load()["values"]) == 50_000
    assert done.value > 20
    assert is_sound(project)


def test_a_full_disk_is_a_refusal_that_loses_nothing(project, tmp_path):
    gesture(project, 1)
    [catalogue] = nova.export(project, tmp_path)
    before, limits = catalogue.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        for attempt in (
            lambda: gesture(project, 2),
            lambda: nova.export(project, tmp_path),
            lambda: nova.retrain(project, 1),
        ):
            with pytest.raises(USER_ERRORS):
                attempt()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (project.labels.count_on(1), catalogue.read_bytes(), len(project.models.history())) == (
        IN_A_GESTURE,
        before,
        1,
    )
    assert not list(tmp_path.rglob("*.part"))


def test_two_writers_at_once_both_keep_everything(project):
    def label(row):
        for number in range(50):
            gesture(project, number, row)

    writers = [FORK.Process(target=label, args=(row,)) for row in range(2)]
    for step in ("start", "join"):
        for writer in writers:
            getattr(writer, step)()
    assert (project.labels.count_on(1), is_sound(project)) == (2 * 50 * IN_A_GESTURE, True)


def test_a_damaged_stored_result_is_made_again(project, tmp_path):
    nova.export(project, tmp_path)
    for stored in project.results.folder.iterdir():
        stored.write_bytes(stored.read_bytes()[:700])
    assert len(Table.read(nova.export(project, tmp_path)[0])) == 6


def test_damage_anywhere_in_a_stored_result_is_noticed(project):
    (result := project.results.of(project.images.get(1), "test")).store({"values": np.arange(1.0, 2000)})
    whole = result.path.read_bytes()
    assert result.load()["values"][-1] == 1999
    for place in range(0, len(whole), 500):
        result.path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert result.load() is None


@pytest.mark.parametrize("moment", ["nova_engine.project.project.as_frames", "nova_engine.project.image_store._new_id"])
def test_a_killed_init_can_be_run_again(image, tmp_path, monkeypatch, moment):
    with monkeypatch.context() as patch:
        patch.setattr(moment, lambda *_: os._exit(9))
        (child := FORK.Process(target=nova.Project.create, args=(tmp_path / "p", image))).start()
        child.join()
    assert child.exitcode == 9
    assert len(nova.Project.create(tmp_path / "p", image).images.all()) == 1


def test_during_a_long_import_labels_can_be_read_and_a_click_waits_its_turn(project):
    seen = []

    def imported():
        # These are more than SQLite's page cache holds.
        yield from (Label(1, 3.0 * (row % 200), 3.0 * (row // 200), nova.Verdict.SOURCE) for row in range(30_000))
        with closing(sqlite3.connect(project.folder / "project.sqlite", timeout=0)) as reader:
            seen.extend(reader.execute("SELECT count(*) FROM labels").fetchone())
        click.start()
        click.join(0.2)

    click = threading.Thread(target=project.labels.add, args=([Label(1, -0.4, 1.5, nova.Verdict.REJECT)], "a click"))
    project.labels.add(imported(), "an import")
    click.join()
    assert (seen, project.labels.undo()) == ([0], "a click")


@pytest.mark.parametrize("format", ["2", "today's"])
def test_a_read_only_project_can_be_exported_and_is_left_as_it_is(project, tmp_path, monkeypatch, format):
    folder = project.folder
    if format == "2":
        folder = shutil.copytree(Path(__file__).parents[1] / "formats/2", tmp_path / "stored") / "project"
    else:
        nova.mark(project, "stars", 31, 27)

    def refuse(_path):
        raise OSError(errno.EROFS, "Read-only file system")

    # Permissions would not stop the tests if they are run as root.
    monkeypatch.setattr("nova_engine.project.database.os.access", lambda *_: False)
    monkeypatch.setattr("nova_engine.project.cache.replacing", refuse)
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    opened = nova.Project.open(folder)
    assert "source" in Table.read(nova.export(opened, tmp_path / "out")[0], hdu=1)["VERDICT"].tolist()
    with pytest.raises(nova.NovaError, match="read-only"):
        opened.labels.undo()
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
