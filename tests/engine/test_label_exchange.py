import numpy as np
import pytest
from astropy.table import Table
from skies import STARS, star_field, tangent_wcs, write_image

import nova_engine as nova
from nova_engine.project.labels import Label


def imported(project, name, text, **options):
    (path := project.folder / name).write_text(text)
    return nova.import_labels(project, path, **options)


@pytest.mark.parametrize(
    ("suffix", "sky"),
    [
        *((suffix, False) for suffix in ("csv", "ecsv", "fits", "vot", "reg")),
        *((suffix, True) for suffix in ("csv", "fits", "reg")),
    ],
)
def test_labels_survive_a_round_trip(tmp_path, suffix, sky):
    image = write_image(tmp_path / "=é.fits", star_field(STARS))
    first, second = (nova.Project.create(tmp_path / name, image) for name in "ab")
    for place, verdict in zip(STARS.centres + 1, nova.Verdict, strict=False):
        nova.mark(first, image, *place, verdict)
    first.labels.add([Label(1, 99, 80, nova.Verdict.SOURCE, shape=(3, 2, -0.4))], "an ellipse")
    nova.mark_area(first, image, [(1, 1), (9, 1), (9, 9)], "ignored")
    path = tmp_path / f"labels.{suffix}"
    assert nova.export_labels(first, path, sky=sky) == 4
    nova.import_labels(second, path)
    assert nova.import_labels(second, path) == 0
    ours, theirs = first.labels.on(1), second.labels.on(1)
    assert theirs.verdicts.tolist() == ours.verdicts.tolist()
    rows = 2 if sky else 5
    assert theirs.ellipses.columns[:rows] == pytest.approx(ours.ellipses.columns[:rows], abs=1e-3, nan_ok=True)
    assert [area.outline.round(2).tolist() for area in theirs.areas] == [[[0, 0], [8, 0], [8, 8]]] * (suffix == "reg")


def test_an_export_replaces_no_image_and_leaves_unknown_shapes_empty(project, tmp_path):
    before = (other := write_image(tmp_path / "other.fits", star_field(STARS))).read_bytes()
    with pytest.raises(nova.NovaError, match="is an image"):
        nova.export_labels(project, other)
    assert other.read_bytes() == before
    project.labels.add(
        [Label(1, 99, 80, nova.Verdict.SOURCE, shape=(3, 2, 0)), Label(1, 9, 9, nova.Verdict.REJECT)], ""
    )
    nova.export_labels(project, path := tmp_path / "labels.csv")
    assert path.read_text().splitlines()[-1] == "stars.fits,10.0,10.0,reject,,,"


def test_a_sextractor_catalogue_marks_sources_and_sets_no_shape(project):
    text = "#   1 NUMBER  n\n#   2 X_IMAGE  x [pixel]\n#   3 Y_IMAGE  y\n#   4 A_IMAGE  a\n 1 31.3 26.6 2.2\n"
    assert imported(project, "test.cat", text) == 1
    assert project.labels.on(1).ellipses.columns[:3, 0] == pytest.approx([30.3, 25.6, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "ra,dec,verdict\n10:00:00,+02:00:36,reject\n12.0,-40,source"),
        ("a.csv", "RA;DEC;verdict\n150,0;2,01;reject\n330;-2;source"),
        ("a.reg", 'fk5\n-circle(10:00:00,+02:00:36,3")\ncircle(12,-40,3")'),
        (
            "a.reg",
            "galactic\npoint({0.l.deg},{0.b.deg}) # tag={{reject}}\npoint(1,1)".format(
                tangent_wcs().pixel_to_world(0, 36).galactic
            ),
        ),
    ],
)
def test_sky_positions_land_on_the_image_and_the_others_are_counted(project, name, text):
    told = []
    assert imported(project, name, text, notify=told.append) == 1
    assert project.labels.on(1).rejections == pytest.approx(np.array([[0, 36]]), abs=0.05)
    assert told == [f"{name}: Nova left out 1 sky position outside the images."]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "X_IMAGE,Y_IMAGE\n5,5", "There is no column 'verdict'"),
        ("a.csv", "ra,dec,verdict\n150,95,source", "line 2: .*no position on the sky"),
        ("a.csv", "ra,dec,verdict\n10,5,source", "no sky position in it"),
        ("a.reg", "detector\ncircle(5,5,2)", "image, physical or sky coordinates"),
        ("a.reg", "image\ncircle(5,five,2)", "cannot be read"),
        ("a.ecsv", "# %ECSV 1.0\nnonsense", "cannot be read"),
    ],
)
def test_a_file_that_cannot_be_placed_is_refused(project, name, text, cause):
    with pytest.raises(nova.NovaError, match=f"{name}.*{cause}"):
        imported(project, name, text)
    assert project.labels.counts() == {}


def test_pixel_positions_need_their_image_in_a_project_of_several(project, tmp_path):
    project.add_images(write_image(tmp_path / "other.fits", star_field(STARS, seed=1)))
    with pytest.raises(nova.NovaError, match="need an image"):
        imported(project, "a.reg", "physical\npoint(5,5)")
    assert imported(project, "a.csv", "X_IMAGE,Y_IMAGE\n5,5", image="other", verdict="reject") == 1
    assert project.labels.on(2).rejections.tolist() == [[4, 4]]


def test_an_exported_catalogue_gives_back_only_the_users_verdicts(project, tmp_path):
    nova.mark(project, "stars", *STARS.centres[0] + 1)
    [path] = nova.export(project, tmp_path)
    project.labels.undo()
    assert (len(Table.read(path)), nova.import_labels(project, path)) == (6, 1)
