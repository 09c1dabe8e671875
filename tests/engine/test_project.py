import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from skies import STARS, distances, star_field, write_image

import nova_engine as nova
from nova_engine.annotation.editing import click, erase, label_all
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.polygons import box_outline
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.labels import Square


def verdicts(project):
    labels = nova.Project.open(project.folder).labels.on(1)
    return {tuple(point): is_source for point, is_source in zip(labels.points.tolist(), labels.is_source, strict=True)}


def test_a_rejection_snaps_from_anywhere_in_the_outline_and_a_mark_only_from_near_the_centre(project):
    image, galaxy = project.images.get(1), Ellipses.of(50, 50, 5, 5)
    click(project, image, 60, 50, nova.Verdict.SOURCE, [galaxy], slack=1)
    click(project, image, 40, 50, nova.Verdict.REJECT, [galaxy], slack=1)
    assert verdicts(project) == {(60, 50): True, (50, 50): False}
    click(project, image, 52, 51, nova.Verdict.SOURCE, [galaxy], slack=1)
    assert verdicts(project) == {(60, 50): True, (50, 50): True}


def test_a_second_click_changes_the_label_under_it(project):
    for x, verdict in ((60, nova.Verdict.SOURCE), (62, nova.Verdict.REJECT)):
        click(project, project.images.get(1), x, 50, verdict, [], slack=3)
    assert verdicts(project) == {(60, 50): False}


def test_a_project_moves_alone_or_with_its_images(tmp_path):
    nova.Project.create(tmp_path / "a/project", [write_image(tmp_path / "a/stars.fits", star_field(STARS))])
    shutil.copytree(tmp_path / "a/project", tmp_path / "far/away")
    assert nova.Project.open(tmp_path / "far/away").images.get(1).read().path == tmp_path / "a/stars.fits"
    (tmp_path / "a").rename(tmp_path / "b")
    assert nova.Project.open(tmp_path / "b/project").images.get(1).read().path == tmp_path / "b/stars.fits"


def test_a_moved_image_keeps_its_labels_when_added_again(project, image, tmp_path):
    nova.mark(project, image, 5, 5)
    moved = image.rename(tmp_path / "renamed.fits")
    with pytest.raises(nova.NovaError, match="is missing"):
        project.images.get(1).read()
    [again] = project.add_images([moved])
    assert project.labels.counts() == {again.id: 1}
    assert again.read().pixels.shape == (160, 224)


def test_a_changed_image_is_noticed(project, image):
    write_image(image, star_field(STARS, seed=9))
    with pytest.raises(nova.NovaError, match="has changed"):
        project.images.get(1).read()


def test_images_of_the_same_name_stay_apart(project, tmp_path):
    [second] = project.add_images([write_image(tmp_path / "night2/stars.fits", star_field(STARS, seed=2))])
    index = ImageIndex(project.images.all())
    assert second.name == "stars-2"
    assert index.find(index.reference(second)) == second
    with pytest.raises(nova.NovaError, match="fits 2 of"):
        index.find("stars.fits")


def test_a_copy_has_the_labels_and_their_history(project, tmp_path):
    nova.mark(project, "stars", 5, 5)
    copy = project.copy_to(tmp_path / "copy")
    assert copy.labels.undo() == "source at 5.0, 5.0 on stars.fits"
    assert (copy.labels.counts(), project.labels.counts()) == ({}, {1: 1})


def test_creating_never_replaces_a_project_or_leaves_half_of_one(project, image, tmp_path):
    with pytest.raises(nova.NovaError, match="already"):
        nova.Project.create(project.folder, [image])
    with pytest.raises(nova.NovaError, match="no such file"):
        nova.Project.create(tmp_path / "new", [image, tmp_path / "absent.fits"])
    assert not (tmp_path / "new").exists()


def test_a_newer_format_is_refused(project):
    with closing(sqlite3.connect(project.folder / "project.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(nova.NovaError, match="newer Nova"):
        nova.Project.open(project.folder)


def test_a_click_on_a_marked_companion_spares_the_galaxy_round_it(project):
    for verdict in nova.Verdict:
        click(project, project.images.get(1), 59, 50, verdict, [Ellipses.of(50, 50, 5, 5)], slack=1)
    assert verdicts(project) == {(59, 50): False}


def test_rejecting_a_detection_changes_its_own_label_and_not_a_neighbours(project):
    pair = Ellipses.of([50, 52], 50, 1.5, 1.5)
    nova.mark(project, "stars", 49.5, 51)
    nova.mark(project, "stars", 53, 51)
    click(project, project.images.get(1), 50, 52, nova.Verdict.REJECT, [pair], slack=0.5)
    assert verdicts(project) == {(48.5, 50): False, (52, 50): True}


def test_a_removed_image_returns_with_its_labels(project, image):
    nova.mark(project, image, 5, 5)
    project.remove_image("stars")
    assert (project.images.all(), project.labels.counts()) == ([], {})
    project.add_images(image)
    assert verdicts(project) == {(4, 4): True}


def test_a_rewritten_image_with_no_labels_blocks_nothing(project, tmp_path):
    [other] = project.add_images(write_image(tmp_path / "other.fits", star_field(STARS, seed=1)))
    write_image(tmp_path / "other.fits", star_field(STARS, seed=2))
    nova.mark(project, "stars", 31, 27)
    assert nova.retrain(project, steps=1).exists()
    assert [(again.id, again.name) for again in project.add_images(tmp_path / "other.fits")] == [(other.id, "other")]


def test_another_file_of_the_same_name_takes_no_labels(project, tmp_path):
    stranger = write_image(tmp_path / "night2/stars.fits", star_field(STARS, seed=1))
    with pytest.raises(nova.NovaError, match="no image"):
        nova.mark(project, stranger, 5, 5)


def test_a_linked_image_goes_by_the_name_of_the_link(image, tmp_path):
    (tmp_path / "m51.fits").symlink_to(image)
    project = nova.Project.create(tmp_path / "linked", tmp_path / "m51.fits")
    nova.mark(project, "m51.fits", 5, 5)
    assert [path.name for path in nova.export(project, tmp_path / "out")] == ["m51.cat.fits"]


def test_an_image_that_has_moved_nearby_is_found_by_its_checksum(project, image, tmp_path):
    write_image(tmp_path / "another/stars.fits", star_field(STARS, seed=1))
    (tmp_path / "data/night1").mkdir(parents=True)
    moved = image.rename(tmp_path / "data/night1/stars.fits")
    assert project.images.get(1).read().path == moved


def test_a_mark_on_an_undetected_source_goes_to_the_centre_of_its_light(project):
    image = project.images.get(1)
    label = click(project, image, 31.5, 24.5, nova.Verdict.SOURCE, [], slack=2, pixels=image.read().pixels)
    assert distances([label.x, label.y], STARS.centres) < 0.1
    assert label.click == (31.5, 24.5)


def test_a_box_is_one_undo_step_and_so_is_erasing_it(project):
    image, left = project.images.get(1), box_outline(np.array([0, 0]), np.array([100, 160]))
    nova.mark(project, "stars", 32, 27)
    assert label_all(project, image, left, nova.Verdict.REJECT, STARS) == 3
    assert erase(project, image, left) == 3
    project.labels.undo()
    assert list(verdicts(project).values()) == [False] * 3
    project.labels.undo()
    assert verdicts(project) == {(31, 26): True}


def test_labels_read_near_a_change_bring_the_whole_up_to_date(project):
    for x, verdict in ((20, "source"), (60, "source"), (100, "reject")):
        nova.mark(project, "stars.fits", x, 30, verdict)
    before, square = project.labels.on(1), Square.round(59, 29, 2)
    nova.mark(project, "stars.fits", 60.5, 30, "unsure")
    near = project.labels.on(1, square)
    assert near.verdicts.tolist() == ["unsure"]
    assert before.updated(square, near).checksum == project.labels.on(1).checksum != before.checksum
