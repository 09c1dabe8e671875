"""What an imported row means: its verdict, its class, and the image and place that it is on."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from skies import STARS, star_field, tangent_wcs, write_image

import nova_engine as nova
from nova_engine.errors import NoVerdictError
from nova_engine.project.labels import Label

POINTS = np.array([[30.0, 26.0], [99.0, 49.0], [150.0, 80.0], [180.0, 20.0], [60.0, 90.0]])
SKY = tangent_wcs().pixel_to_world(*POINTS.T)
PIXEL_COLUMNS = {"X_IMAGE": POINTS[:, 0] + 1, "Y_IMAGE": POINTS[:, 1] + 1}
SKY_COLUMNS = {"ALPHA_J2000": SKY.ra.deg, "DELTA_J2000": SKY.dec.deg}


def imported(project, columns, suffix="fits", meta=None, **options):
    Table(columns, meta=meta).write(path := project.folder / f"labels.{suffix}", overwrite=True)
    told = []
    nova.import_labels(project, path, notify=told.append, **options)
    return told


def two_rows(**columns):
    return {name: values[:2] for name, values in PIXEL_COLUMNS.items()} | columns


@pytest.mark.parametrize("suffix", ["fits", "csv"])
@pytest.mark.parametrize(
    "column",
    [
        {"verdict": ["Yes", "no"]},
        {"verdict": [1, 0]},
        {"verdict": [True, False]},
        {"label": ["source", "reject"]},
        {"Anna": ["real", "bogus"]},
        {"class": ["source", "reject"]},
        {"is_real": [1.0, 0.0]},
    ],
)
def test_verdicts_are_found_in_other_words_and_under_other_headings(project, column, suffix):
    imported(project, two_rows(**column), suffix)
    labels = project.labels.on(1)
    assert (labels.verdicts.tolist(), labels.class_names.tolist()) == (["source", "reject"], ["", ""])


@pytest.mark.parametrize("column", [{"label": [1, 0]}, {"reject": [False, True]}, {"Anna": ["yes", "no"]}])
def test_a_column_that_may_hold_verdicts_is_never_passed_over_unasked(project, column):
    with pytest.raises(NoVerdictError, match=f"'{next(iter(column))}' may hold verdicts"):
        imported(project, two_rows(**column))
    imported(project, two_rows(**column), verdict="unsure")
    assert project.labels.on(1).verdicts.tolist() == ["unsure"] * 2


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"label": ["sorce", "reject"]}, "row 1: The verdict 'sorce'"),
        ({"Anna": ["source", "reject"], "Ben": ["reject", "reject"]}, "Anna and Ben both"),
    ],
)
def test_unclear_verdicts_are_refused(project, columns, cause):
    with pytest.raises(nova.NovaError, match=cause):
        imported(project, two_rows(**columns))


def test_flags_and_numbers_of_a_catalogue_are_no_verdicts_or_classes(project):
    imported(project, two_rows(label=[1, 2], FLAGS=[0, 1], saturated=[True, False], Class=[3, 6]))
    labels = project.labels.on(1)
    assert (labels.verdicts.tolist(), labels.class_names.tolist()) == (["source"] * 2, [""] * 2)


def test_a_row_with_a_class_is_a_source(project):
    imported(project, PIXEL_COLUMNS | {"class": ["Star", "edge-on", "", "reject", "galaxy"]}, "csv")
    labels = project.labels.on(1)
    assert labels.verdicts.tolist() == ["source", "source", "reject", "source"]
    assert labels.class_names.tolist() == ["star", "edge-on", "", "galaxy"]


def test_the_guesses_in_one_of_novas_catalogues_are_not_the_users_classes(project):
    imported(project, two_rows(CLASS=["star"] * 2, CLASS_PROB=[0.9, 1], VERDICT=["unreviewed", "source"]))
    assert project.labels.on(1).class_names.tolist() == [""]


@pytest.mark.parametrize("suffix", ["csv", "ecsv", "vot", "reg"])
def test_classes_and_automatic_labels_survive_a_round_trip(project, image, tmp_path, suffix):
    given = [(10, "=lentille é", False), (20, None, True), (30, "galaxy", False)]
    labels = [Label(1, x, 5, nova.Verdict.SOURCE, class_name=name, automatic=made) for x, name, made in given]
    project.labels.add(labels, "classes")
    nova.export_labels(project, tmp_path / f"labels.{suffix}")
    nova.import_labels(other := nova.Project.create(tmp_path / "other", image), tmp_path / f"labels.{suffix}")
    assert other.labels.on(1).as_labels(1) == labels


def test_the_catalogue_of_a_dithered_frame_is_placed_by_the_sky(project):
    [notice] = imported(project, {name: values + 7 for name, values in PIXEL_COLUMNS.items()} | SKY_COLUMNS)
    assert project.labels.on(1).points == pytest.approx(POINTS, abs=1e-3)
    assert "sky positions are used" in notice


def test_a_row_whose_pixel_and_sky_positions_disagree_is_refused_until_the_user_chooses(project):
    columns = PIXEL_COLUMNS | SKY_COLUMNS | {"X_IMAGE": POINTS[:, 0] + [1, 1, 21, 1, 1]}
    with pytest.raises(nova.NovaError, match=r"row 3: .*disagree.*--columns"):
        imported(project, columns)
    nova.import_labels(project, project.folder / "labels.fits", columns="X_IMAGE,Y_IMAGE")
    assert project.labels.on(1).points[2].tolist() == [170, 80]


def test_pixel_positions_of_these_very_pixels_outlast_a_corrected_wcs(project):
    columns = PIXEL_COLUMNS | SKY_COLUMNS | {"DELTA_J2000": SKY.dec.deg + 0.002}
    imported(project, columns, meta={"IMAGESUM": project.images.get(1).checksum})
    assert project.labels.on(1).points == pytest.approx(POINTS)


@pytest.mark.parametrize(
    ("more", "counts"),
    [({}, {1: 5, 2: 5}), ({"IMAGE_NAME": ["stars"] * 5}, {1: 5, 2: 5}), ({"image": ["second.fits"] * 5}, {2: 5})],
)
def test_sky_positions_cut_from_a_catalogue_label_every_image_that_shows_them(project, tmp_path, more, counts):
    project.add_images(write_image(tmp_path / "second.fits", star_field(STARS, seed=1)))
    imported(project, SKY_COLUMNS | more, meta={"IMAGE": "stars.fits", "IMAGEHDU": 0})
    assert project.labels.counts() == counts


def test_rows_of_a_catalogue_with_no_position_are_counted(project):
    told = imported(project, {"x_centroid": [np.nan, 5], "y_centroid": [np.nan, 6]})
    assert (told, project.labels.on(1).points.tolist()) == (
        ["labels.fits: Nova left out 1 row with no position."],
        [[5, 6]],
    )


@pytest.fixture
def mosaic(tmp_path):
    """Its images are HDUs 0, 1 and 3, which SExtractor numbers 1, 2 and 3."""
    first, second, third = (star_field(STARS, seed=seed) for seed in range(3))
    hdus = [fits.PrimaryHDU(first), fits.ImageHDU(second), fits.BinTableHDU(Table({"a": [1]})), fits.ImageHDU(third)]
    fits.HDUList(hdus).writeto(tmp_path / "mosaic.fits")
    return nova.Project.create(tmp_path / "mosaic", tmp_path / "mosaic.fits", notify=lambda _: None)


def labelled_hdus(project):
    return {project.images.get(image).hdu: count for image, count in project.labels.counts().items()}


@pytest.mark.parametrize(
    ("more", "hdus"),
    [
        ({"EXT_NUMBER": [1, 1], "FLUX_AUTO": [5, 5]}, {0: 2}),
        ({"EXT_NUMBER": [1, 2]}, {0: 1, 1: 1}),
        ({"EXT_NUMBER": [1, 1], "FLUX_AUTO": [5, 5], "SCORE": [1, 1]}, {1: 2}),
        ({"EXT_NUMBER": [0, 1], "FLUX_AUTO": [5, 5]}, {0: 1, 1: 1}),
        ({"EXT_NUMBER": [1, 3]}, {1: 1, 3: 1}),
    ],
)
def test_ext_number_counts_images_for_sextractor_and_hdus_for_nova(mosaic, more, hdus):
    imported(mosaic, two_rows(**more), "csv", verdict="source")
    assert labelled_hdus(mosaic) == hdus


def test_each_table_of_sextractors_fits_catalogue_goes_to_its_chip(mosaic, tmp_path):
    chips = [fits.BinTableHDU(Table(PIXEL_COLUMNS)[:count], name="LDAC_OBJECTS") for count in (1, 0, 3)]
    fits.HDUList([fits.PrimaryHDU(), *chips]).writeto(tmp_path / "test.cat")
    nova.import_labels(mosaic, tmp_path / "test.cat")
    assert labelled_hdus(mosaic) == {0: 1, 3: 3}


def test_regions_on_the_sky_hold_no_pixel_position(project, tmp_path):
    nova.mark(project, "stars", *POINTS[0] + 1)
    nova.export_labels(project, tmp_path / "sky.reg", sky=True)
    _, system, point = (tmp_path / "sky.reg").read_text().splitlines()
    assert (system, point.split(" ")[0]) == ("icrs", f"point({SKY.ra.deg[0]:.8f},{SKY.dec.deg[0]:.8f})")
