from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from skies import EMPTY_SKY, STARS, distances, positions, star_field, tangent_wcs, write_image

import nova_engine as nova
from nova_engine.catalog.formats import write_catalog
from nova_engine.catalog.table import catalog_table, stacked
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.io.files import read_frame
from nova_engine.sources import Sources


def test_files_are_one_based_and_in_degrees(image):
    table = catalog_table(read_frame(image), Sources.at(Ellipses.of([0, 0], [0, 36], 2, 1, np.pi / 4)))
    assert list(table["X_IMAGE", "Y_IMAGE", "THETA_IMAGE"][0]) == pytest.approx([1, 1, 45])
    assert list(table["ALPHA_J2000"]) == pytest.approx([150, 150], abs=1e-9)
    assert list(table["DELTA_J2000"]) == pytest.approx([2, 2.01], abs=1e-7)


def test_galactic_axes_become_equatorial(image):
    frame = replace(read_frame(image), wcs=tangent_wcs(("GLON-TAN", "GLAT-TAN"), (0, 0)))
    [row] = catalog_table(frame, Sources.at(Ellipses.of(0, 0)))
    assert (row["ALPHA_J2000"], row["DELTA_J2000"]) == pytest.approx((266.405, -28.936), abs=1e-3)


def test_no_wcs_gives_no_sky_columns(tmp_path, detector):
    assert (
        "ALPHA_J2000" not in detector.catalog(write_image(tmp_path / "a.fits", star_field(STARS), wcs=False)).colnames
    )


def test_an_empty_catalogue_of_an_accented_name_is_a_valid_table(tmp_path):
    frame = read_frame(write_image(tmp_path / "é.fits", star_field(STARS)))
    write_catalog(catalog_table(frame, Sources.at(Ellipses.empty())), tmp_path / "out.fits")
    table = Table.read(tmp_path / "out.fits", hdu=1)
    assert (len(table), table.meta["IMAGE"], table["ALPHA_J2000"].unit) == (0, "%C3%A9.fits", "deg")


def test_export_applies_the_verdicts(project, tmp_path):
    rejected, confirmed = STARS.centres[:2]
    for place, verdict in ((rejected + 0.8, "reject"), (confirmed - 0.8, "source"), (EMPTY_SKY, "source")):
        nova.mark(project, "stars", place[0] + 1, place[1] + 1, verdict)
    [path] = nova.export(project, tmp_path / "out")
    table = Table.read(path)
    assert (path.name, len(table)) == ("stars.cat.fits", len(STARS))
    assert distances(rejected, positions(table)) > 10
    assert positions(table[table["VERDICT"] == "source"]) == pytest.approx(np.array([confirmed, EMPTY_SKY]), abs=0.2)


def test_a_missing_image_stops_no_other_export(project, image, tmp_path):
    project.add_images([write_image(tmp_path / "other.fits", star_field(STARS, seed=1))])
    image.unlink()
    with pytest.raises(nova.NovaError, match=r"Wrote 1 of 2.*stars.fits is missing"):
        nova.export(project, tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["other.cat.fits"]


def test_two_clicks_on_one_star_give_one_row(project, tmp_path):
    for offset in (-0.7, 0.7):
        nova.mark(project, "stars", STARS.x[0] + 1 + offset, STARS.y[0] + 1)
    table = Table.read(nova.export(project, tmp_path / "out")[0])
    assert (project.labels.counts(), len(table), sum(table["VERDICT"] == "source")) == ({1: 2}, len(STARS), 1)


@pytest.mark.parametrize("centre", [(150, 2), (359.9999, -30), (80, 89.999)])
@pytest.mark.parametrize(("parity", "rotation"), [(-1, 0), (1, 0), (-1, 117), (1, -40)])
def test_the_position_angle_runs_east_of_north(image, centre, parity, rotation):
    wcs, turn = tangent_wcs(centre=centre), np.radians(rotation)
    wcs.wcs.cdelt, wcs.wcs.pc = [parity / 3600, 1 / 3600], [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
    [row] = catalog_table(replace(read_frame(image), wcs=wcs), Sources.at(Ellipses.of(20, 30, 4, 2, 0.5)))
    middle, tip = wcs.pixel_to_world([20, 20 + np.cos(0.5)], [30, 30 + np.sin(0.5)])
    assert (row["THETA_J2000"] - middle.position_angle(tip).deg + 90) % 180 == pytest.approx(90, abs=0.01)
    assert (row["A_WORLD"] * 3600, row["B_WORLD"] * 3600) == pytest.approx((4, 2), rel=1e-4)


def test_a_clicked_source_is_measured_and_the_model_alone_keeps_the_rejected(project, tmp_path):
    nova.mark(project, "stars", *STARS.centres[0] + 1, "reject")
    nova.mark(project, "stars", *np.add(EMPTY_SKY, 1))
    curated, alone = (Table.read(nova.export(project, tmp_path, model_only=only)[0]) for only in (False, True))
    [clicked] = curated[curated["ORIGIN"] == "click"]
    assert abs(clicked["FLUX_FIT"]) < 4 * clicked["FLUXERR_FIT"] < 200
    assert sorted(alone["VERDICT"]) == ["reject", *["unreviewed"] * 5]
    assert curated.meta["IMAGESUM"] == project.images.get(1).checksum


def test_areas_decide_what_is_exported(project, tmp_path):
    nova.mark_area(project, "stars", [(1, 1), (100, 1), (100, 80), (1, 80)], "ignored")
    nova.mark_area(project, "stars", [(120, 90), (224, 90), (224, 160), (120, 160)], "reviewed")
    table = Table.read(nova.export(project, tmp_path)[0])
    assert sorted(table["VERDICT"]) == ["source", "source", "unreviewed", "unreviewed"]


def test_one_file_for_a_whole_project(project, tmp_path):
    project.add_images(write_image(tmp_path / "é.fits", star_field(STARS, seed=1), wcs=False))
    table = Table.read(nova.export(project, tmp_path, combined=True)[0])
    assert list(table["NUMBER"]) == list(range(1, len(table) + 1))
    table = table[table["SNR_WIN"] > 10]
    assert len(table) == 2 * len(STARS)
    assert (set(table["IMAGE_NAME"]), table["ALPHA_J2000"].mask.sum()) == ({"stars", "%C3%A9"}, 6)


def test_a_clump_names_its_galaxys_row_also_in_a_joined_table(image):
    sources = Sources.at(Ellipses.of([1, 2, 3], 1), id=[5, 9, 2], parent=[9, 0, 4])
    tables = [catalog_table(read_frame(image), sources) for _ in range(2)]
    assert stacked(tables, "EXT_NUMBER", [1, 2])["PARENT"].tolist() == [2, 0, 0, 5, 0, 0]


def test_text_that_fits_cannot_hold_is_percent_encoded(tmp_path):
    write_catalog(Table({"CLASS": ["star", "nébuleuse"]}), tmp_path / "a.fits")
    assert list(Table.read(tmp_path / "a.fits")["CLASS"]) == ["star", "n%C3%A9buleuse"]
