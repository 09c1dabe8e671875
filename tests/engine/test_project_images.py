"""How a project holds on to its images: through compression, other types, odd names, and from memory."""

import gzip
import hashlib
import os
import shutil
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData, NDData, StdDevUncertainty
from astropy.table import Table
from skies import STARS, star_field, tangent_wcs, write_image

import nova_engine as nova
from nova_engine.project.analysis import Analysis

PIXELS = star_field(STARS).round()


@pytest.fixture
def labelled(tmp_path):
    project = nova.Project.create(tmp_path / "p", write_image(tmp_path / "a.fits", PIXELS.astype("i4")))
    nova.mark(project, "a.fits", 100, 100)
    return project


def save_as(kind, folder):
    """Put the same values in the place of a.fits, and return the new file."""
    if kind == "fz":
        fits.CompImageHDU(PIXELS.astype("i2"), tangent_wcs().to_header()).writeto(folder / "a.fits.fz")
    elif kind == "gz":
        (folder / "a.fits.gz").write_bytes(gzip.compress((folder / "a.fits").read_bytes()))
    else:
        return write_image(folder / "a.fits", PIXELS.astype(kind))
    (folder / "a.fits").unlink()
    return folder / f"a.fits.{kind}"


def store_checksum_of_format_2(project):
    with closing(sqlite3.connect(project.folder / "project.sqlite")) as connection, connection:
        connection.execute("UPDATE images SET checksum = ?", [hashlib.sha256(PIXELS.astype("f8").data).hexdigest()])


@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize("kind", ["fz", "gz", "u2", "f4", "f8"])
def test_labels_follow_the_pixel_values(labelled, tmp_path, kind, older):
    if older:
        store_checksum_of_format_2(labelled)
    nova.export_labels(labelled, tmp_path / "before.csv")
    path = save_as(kind, tmp_path)
    frame = labelled.images.get(1).read()
    assert (frame.path, labelled.images.matching(frame).id) == (path, 1)
    labelled.add_images(path)
    assert ([image.places[1] for image in labelled.images.all()], labelled.labels.counts()) == ([path], {1: 1})
    labelled.labels.undo()
    assert nova.import_labels(labelled, tmp_path / "before.csv") == 1


def test_a_compressed_copy_beside_the_original_is_the_same_image(labelled, tmp_path):
    fits.CompImageHDU(PIXELS.astype("i2")).writeto(tmp_path / "a.fits.fz")
    assert [image.id for image in labelled.add_images(tmp_path / "a.fits.fz")] == [1]


def test_equal_chips_of_a_mosaic_stay_apart_when_it_is_renamed(tmp_path):
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(PIXELS), fits.ImageHDU(PIXELS)]).writeto(tmp_path / "m.fits")
    project = nova.Project.create(tmp_path / "p", tmp_path / "m.fits", notify=lambda _: None)
    again = project.add_images((tmp_path / "m.fits").rename(tmp_path / "n.fits"), notify=lambda _: None)
    assert [(image.id, image.hdu) for image in again] == [(1, 1), (2, 2)]


def test_many_files_of_one_name_are_numbered_in_turn(tmp_path):
    paths = [write_image(tmp_path / f"{night}/a.fits", np.full((4, 4), night + 1.0)) for night in range(4)]
    assert [image.name for image in nova.Project.create(tmp_path / "p", paths).images.all()] == [
        "a",
        "a-2",
        "a-3",
        "a-4",
    ]


@pytest.mark.parametrize(
    ("image", "wcs"),
    [
        (PIXELS, tangent_wcs()),
        (NDData(PIXELS, wcs=tangent_wcs()), None),
        (fits.ImageHDU(PIXELS, tangent_wcs().to_header()), None),
        (fits.HDUList([fits.PrimaryHDU(PIXELS, tangent_wcs().to_header())]), None),
    ],
)
def test_an_image_in_memory_is_kept_in_the_project_and_moves_with_it(tmp_path, image, wcs):
    project = nova.Project.create(tmp_path / "p", image, wcs=wcs)
    nova.mark(project, image, 5, 5)
    project.add_images([image], wcs=wcs)
    copy = project.copy_to(tmp_path / "copy")
    shutil.rmtree(project.folder)
    [kept] = copy.images.all()
    assert np.array_equal(kept.read().pixels, PIXELS)
    assert (kept.read().wcs.wcs.crval.tolist(), copy.labels.counts()) == ([150, 2], {kept.id: 1})


def test_a_project_keeps_the_mask_and_the_uncertainty_of_a_ccddata(tmp_path):
    mask = np.zeros(PIXELS.shape, bool)
    mask[3, 4] = True
    ccd = CCDData(PIXELS, unit="adu", mask=mask, uncertainty=StdDevUncertainty(np.full(PIXELS.shape, 5.0)))
    frame = nova.Project.create(tmp_path / "p", ccd).find_image(ccd).read()
    assert (np.argwhere(frame.bad).tolist(), frame.variance.values[0, 0]) == ([[3, 4]], 25)


def test_an_unreadable_file_keeps_no_other_out_of_a_project(image, tmp_path):
    (tmp_path / "broken.fits").write_text("not FITS")
    with pytest.raises(nova.NovaError, match=r"of 1 image, and left out 1 file.*broken\.fits"):
        nova.Project.create(tmp_path / "p", tmp_path)
    assert [each.name for each in nova.Project.open(tmp_path / "p").images.all()] == ["stars"]
    with pytest.raises(nova.NovaError, match=r"broken\.fits"):
        nova.Project.create(tmp_path / "q", [tmp_path / "broken.fits"])
    assert not (tmp_path / "q").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode in names")
def test_file_names_that_are_not_utf_8_work(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    path = write_image(tmp_path / name / f"{name}.fits", PIXELS)
    project = nova.Project.create(tmp_path / name / "p", path)
    nova.mark(project, path, 5, 5)
    nova.export_labels(project, labels := tmp_path / f"{name}.csv")
    assert project.labels.undo() == r"source at 5.0, 5.0 on caf\xe9.fits"
    assert nova.import_labels(project, labels) == 1
    assert project.add_images(path) == project.images.all()
    assert nova.export(project, tmp_path) == [tmp_path / f"{name}.cat.fits"]


def test_stored_results_follow_a_mask_beside_the_image(project, tmp_path):
    for x, y in STARS.centres[:2].astype(int):
        mask = np.zeros(PIXELS.shape, "i2")
        mask[y - 9 : y + 9, x - 9 : x + 9] = 1
        write_image(tmp_path / "stars.flag.fits", mask)
        analysis = Analysis(project, project.images.get(1))
        assert (analysis.stored_candidates(), analysis.stored_detections()) == (None, None)
        for found in (analysis.candidates(), analysis.detections().accepted):
            assert len(found) == 5
            assert np.hypot(found.x - x, found.y - y).min() > 20
        assert len(Analysis(project, project.images.get(1)).stored_detections().accepted) == 5


def test_a_zero_point_belongs_to_one_image_unless_it_is_given_to_all(nova, image, tmp_path):
    write_image(tmp_path / "other.fits", star_field(STARS, seed=1))

    def zero_points():
        nova("export p -o out")
        return [Table.read(f"out/{name}.cat.fits", hdu=1).meta.get("MAGZERO") for name in ("stars", "other")]

    nova("init p stars.fits other.fits")
    assert "zero-point: 25.0" in nova("settings p --image other --zero-point 25 --aperture 8").stdout
    assert zero_points() == [None, 25]
    shown = nova("settings p").stdout
    assert all(line in shown for line in ("zero-point: default", "aperture: 8.0", "other has its own zero-point: 25.0"))
    nova("settings p --zero-point 30")
    assert zero_points() == [30, 30]
    nova("settings p --image stars --zero-point 20")
    nova("settings p --reset --gain -1", status=1)
    assert "zero-point: 20.0" in nova("settings p --image stars").stdout
    assert "zero-point: 30.0" in nova("settings p --image stars --reset").stdout


@pytest.mark.parametrize("change", [{"clumps": True}, {"photometry": {"saturation": 400}}])
def test_stored_detections_depend_on_the_settings_that_change_them(project, change):
    before = Analysis(project, project.images.get(1)).result("detections")
    project.settings.change(threshold=0.9, photometry={"zero_point": 25, "aperture": 9})
    assert Analysis(project, project.images.get(1)).result("detections") == before
    project.settings.change(**change)
    assert Analysis(project, project.images.get(1)).result("detections") != before
