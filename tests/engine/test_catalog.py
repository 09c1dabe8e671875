from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from skies import EMPTY_SKY, STARS, distances, positions, star_field, tangent_wcs, write_image

import nova_engine as nova
from nova_engine.catalog.table import catalog_table, write_catalog
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.imaging.fits import read_frame


def test_files_are_one_based_and_in_degrees(image):
    table = catalog_table(read_frame(image), Ellipses.of([0, 0], [0, 36], 2, 1, np.pi / 4))
    assert list(table["X_IMAGE", "Y_IMAGE", "THETA_IMAGE"][0]) == pytest.approx([1, 1, 45])
    assert list(table["ALPHA_J2000"]) == pytest.approx([150, 150], abs=1e-9)
    assert list(table["DELTA_J2000"]) == pytest.approx([2, 2.01], abs=1e-7)


def test_galactic_axes_become_equatorial(image):
    frame = replace(read_frame(image), wcs=tangent_wcs(("GLON-TAN", "GLAT-TAN"), (0, 0)))
    [row] = catalog_table(frame, Ellipses.of(0, 0))
    assert (row["ALPHA_J2000"], row["DELTA_J2000"]) == pytest.approx((266.405, -28.936), abs=1e-3)


def test_no_wcs_gives_no_sky_columns(tmp_path, detector):
    assert (
        "ALPHA_J2000" not in detector.catalog(write_image(tmp_path / "a.fits", star_field(STARS), wcs=False)).colnames
    )


def test_an_empty_catalogue_of_an_accented_name_is_a_valid_table(tmp_path):
    frame = read_frame(write_image(tmp_path / "é.fits", star_field(STARS)))
    write_catalog(catalog_table(frame, Ellipses.of()), tmp_path / "out.fits")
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
