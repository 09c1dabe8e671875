import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from kinds import rows_at, three_kinds

import nova_engine as engine
from nova_engine.classification.columns import class_columns
from nova_engine.classification.point_sources import point_source_probability
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.project.classifying import project_classifier
from nova_engine.psf.table import Psf
from nova_engine.sources import Sources


def population(stars, galaxies, seed=0):
    """Return spreads and errors, with one more source at the end whose size says little."""
    rng = np.random.default_rng(seed)
    error = rng.uniform(0.01, 0.4, stars + galaxies)
    spread = np.append(np.zeros(stars), rng.lognormal(-0.5, 0.4, galaxies)) + rng.normal(0, error)
    return np.append(spread, 0.3), np.append(error, 0.35), np.zeros(len(error) + 1, bool)


def test_a_doubtful_source_goes_with_its_frames_population():
    assert point_source_probability(*population(400, 10))[-1] > 0.9
    assert point_source_probability(*population(40, 400))[-1] < 0.3


def test_blends_in_a_star_field_are_not_taken_for_small_galaxies():
    spread, error, saturated = population(1000, 0)
    spread[:100] += np.linspace(0.05, 0.25, 100)
    assert point_source_probability(spread, error, saturated).min() > 0.5


def test_a_saturated_star_stays_a_star_and_an_unmeasured_source_has_a_probability():
    spread, error, saturated = population(100, 100)
    spread[:3], error[:3], saturated[0] = [0.6, 0.6, np.nan], 0.02, True
    bleeding, galaxy, unmeasured = point_source_probability(spread, error, saturated)[:3]
    assert bleeding > 0.9 > unmeasured > 0.1 > galaxy
    assert len(point_source_probability(spread[:0], error[:0], saturated[:0])) == 0


def test_a_source_that_is_narrower_than_the_psf_is_no_galaxy():
    spread, error, saturated = population(20, 100)
    spread[0], error[0] = -0.5, 0.002
    assert point_source_probability(spread, error, saturated)[0] > 0.9


def test_a_large_galaxy_with_a_saturated_nucleus_is_no_star():
    exposure = replace(Exposure.of_pixels(np.zeros((9, 9))), given_psf=Psf.moffat(3))
    measured = {"SPREAD_FIT": [0.1, 0.1], "SPREADERR_FIT": [0.01, 0.01], "SERSIC_FIT": [4, np.nan], "FLAGS": [4, 4]}
    sources = Sources.at(Ellipses.of([0, 5], 0, 20, 20))
    classes = class_columns(exposure, sources, {name: np.array(column) for name, column in measured.items()})
    assert list(classes["CLASS"]) == ["galaxy", "star"]


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    truths = [three_kinds(folder / f"{name}.fits", seed) for seed, name in enumerate("ab")]
    engine.review_queue(engine.Project.create(folder / "project", folder))  # This fills the cache.
    return folder, *truths


@pytest.fixture
def taught(frames, tmp_path):
    """A project in which three edge-on galaxies, and nothing else, have been labelled on the first image."""
    folder, (sources, kinds), _ = frames
    project = engine.Project.open(folder / "project").copy_to(tmp_path / "project")
    for x, y in sources[kinds == "edge-on"].centres[:3] + 1:
        engine.mark(project, "a", x, y, class_name="edge-on")
    return project


def test_every_row_is_a_star_or_a_galaxy_without_labels(frames, detector):
    folder, (sources, kinds), _ = frames
    rows = rows_at(detector.catalog(folder / "a.fits"), sources)
    assert rows["CLASS"].tolist() == np.where(kinds == "star", "star", "galaxy").tolist()
    assert np.allclose(rows["CLASS_PROB"], np.maximum(rows["CLASS_STAR"], 1 - rows["CLASS_STAR"]))


def test_one_new_class_reaches_every_image_of_an_export_and_leaves_the_rest_alone(frames, taught, tmp_path):
    first, second = (Table.read(path) for path in engine.export(taught, tmp_path / "out", "cpu", "ecsv"))
    for table, (sources, kinds) in zip((first, second), frames[1:], strict=True):
        assert rows_at(table, sources)["CLASS"].tolist() == kinds.tolist()
    assert first["CLASS_PROB"][first["VERDICT"] == "source"].tolist() == [1, 1, 1]
    assert second.meta["CLASSSUM"] == project_classifier(taught).checksum


def test_a_users_label_overrules_the_classifier(frames, taught, tmp_path):
    star = frames[1][0][frames[1][1] == "star"][[0]]
    engine.mark(taught, "a", star.x[0] + 1, star.y[0] + 1, class_name="galaxy")
    [row] = rows_at(Table.read(engine.export(taught, tmp_path / "out", format="ecsv")[0]), star)
    assert (row["CLASS"], row["CLASS_STAR"] > 0.9) == ("galaxy", True)


def test_classes_that_cover_all_the_galaxies_take_their_place(frames, taught):
    folder, (sources, kinds), (others, their_kinds) = frames
    for x, y in sources[kinds == "galaxy"].centres[:6] + 1:
        engine.mark(taught, "a", x, y, class_name="round")
    rows = rows_at(engine.project_detector(taught).catalog(folder / "b.fits"), others)
    assert rows["CLASS"].tolist() == np.where(their_kinds == "galaxy", "round", their_kinds).tolist()


def test_a_marked_source_that_was_not_detected_is_an_example_too(taught):
    engine.mark(taught, "a", 4, 4, class_name="faint")
    assert "faint" in project_classifier(taught).classes


def test_the_confusion_table_shows_a_label_that_contradicts_the_others(frames, taught):
    sources, kinds = frames[1]
    for x, y in sources[kinds == "star"].centres[:5] + 1:
        engine.mark(taught, "a", x, y, class_name="star")
    engine.mark(taught, "a", *sources[kinds == "star"].centres[5] + 1, class_name="edge-on")
    table = engine.confusion_table(taught)
    assert [tuple(row) for row in table["labelled as", "star"]] == [("star", 5), ("edge-on", 1)]
    assert table.meta["summary"].startswith(f"Nova gets {round(9 * table.meta['accuracy'])} of 9 ")


def test_the_queue_asks_about_classes_once_there_are_class_labels(taught):
    def asked(**options):
        return sum(reason.startswith("which class") for reason in engine.review_queue(taught, 10, **options)["reason"])

    assert (asked() >= 5, asked(about="mistakes"), asked(about="classes")) == (True, 0, 10)
    taught.classes.remove("edge-on")
    assert asked() == 0


def test_more_like_this_finds_the_unlabelled_ones_of_its_kind_on_every_image(frames, taught):
    (sources, kinds), (others, their_kinds) = frames[1:]
    found = engine.more_like_this(taught, "a", *sources[kinds == "edge-on"].centres[0] + 1, count=13)
    for name, wanted in (("a", sources[kinds == "edge-on"][3:]), ("b", others[their_kinds == "edge-on"])):
        rows = rows_at(found[[image.startswith(name) for image in found["image"]]], wanted)
        assert abs(rows["X_IMAGE"] - 1 - wanted.x).max() < 1


def test_the_commands(frames, taught, nova, tmp_path):
    assert "needle: colour #ff6ee6, key 3, labels 3" in nova("classes project --rename edge-on needle").output
    assert "labelled as" in nova("classes project").output
    assert "go with --add" in nova("classes project --key 4", status=1).output
    x, y = frames[1][0].centres[0] + 1
    assert len(nova(f"similar project a {x} {y} -n 3").stdout.splitlines()) == 4
    shutil.copy(frames[0] / "b.fits", tmp_path / "new.fits")
    nova("detect new.fits --project project -o out")
    assert (Table.read(tmp_path / "out/new.cat.fits")["CLASS"] == "needle").sum() == 8


def test_stored_features_are_classified_without_torch(taught):
    code = f"""
import sys
from nova_engine.classification.columns import class_columns
assert "sklearn" not in sys.modules
from nova_engine import Project
from nova_engine.project.classifying import project_classifier
assert "edge-on" in project_classifier(Project.open({str(taught.folder)!r})).classes and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
