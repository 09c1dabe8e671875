import os
import shutil

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from distributed import LocalCluster
from skies import STARS, star_field, write_image

from nova_engine.batch.cluster import run_on_cluster
from nova_engine.batch.survey import Survey, plan, run_here
from nova_engine.network.model_paths import bundled_model


@pytest.fixture
def night(tmp_path):
    return [write_image(tmp_path / f"night/{seed}.fits", star_field(STARS, seed=seed)) for seed in range(3)]


def done(result):
    return [line.split(".")[0][-1] for line in result.stdout.splitlines() if not line.endswith("up to date")]


def test_a_second_run_does_only_what_is_missing_or_stale(nova, night, tmp_path):
    assert done(nova("detect night -o night")) == ["0", "1", "2"]
    assert done(nova("detect night -o night")) == []
    (tmp_path / "night/0.cat.fits").unlink()
    write_image(night[2], star_field(STARS[:2]))
    os.utime(night[2], (1, 1))
    assert done(nova("detect night -o night")) == ["0", "2"]
    assert done(nova("detect night -o night --threshold 0.9")) == ["0", "1", "2"]


def test_many_small_files_are_shared_among_processes_with_the_same_result(night, tmp_path, monkeypatch):
    night[1].write_text("not FITS")
    job = Survey(None)
    in_turn = list(run_here(job, plan(job, night, tmp_path / "one")[0]))
    monkeypatch.setattr("nova_engine.parallel.IMAGES_TO_A_PROCESS", 1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr("nova_engine.batch.survey._run_in_turn", None)
    shared = list(run_here(job, plan(job, night, tmp_path / "two")[0]))
    assert [(each.sources, each.error) for each in shared] == [(each.sources, each.error) for each in in_turn]
    assert [bool(each.sources) for each in shared] == [True, False, True]


def test_a_bad_file_stops_no_other(nova, night, tmp_path):
    night[1].write_text("not FITS")
    result = nova("detect night -o out", status=1)
    assert (done(result), len(result.stderr.splitlines())) == (["0", "2"], 1)


@pytest.mark.parametrize("suffix", ["fits", "csv", "ecsv", "vot", "reg", "ldac"])
def test_inputs_of_one_name_never_overwrite_each_other(nova, tmp_path, suffix):
    for count, folder in enumerate("ab", 1):
        write_image(tmp_path / folder / "twin.fits", star_field(STARS[:count]))
    together = nova(f"detect a/twin.fits b/twin.fits -o out --format {suffix}").stdout
    assert together.split() == [
        f"out/a/twin.cat.{suffix}:",
        "1",
        "sources",
        f"out/b/twin.cat.{suffix}:",
        "2",
        "sources",
    ]
    assert "catalogue of another twin.fits" in nova(f"detect b/twin.fits -o out/a --format {suffix}", status=1).stderr
    shutil.move("a", "moved")
    nova(f"detect moved/twin.fits -o out/a --format {suffix}")
    nova(f"detect b/twin.fits -o out/a --format {suffix} --overwrite")


def test_every_chip_of_a_mosaic_is_listed_and_takes_its_own_labels(nova, tmp_path):
    chips = [fits.ImageHDU(star_field(STARS[:count])) for count in (2, 3)]
    fits.HDUList([fits.PrimaryHDU(), *chips]).writeto("mosaic.fits")
    assert "HDUs 1, 2" in nova("detect mosaic.fits -o .").stderr
    assert Table.read("mosaic.cat.fits")["EXT_NUMBER"].tolist() == [1, 1, 2, 2, 2]
    assert [line.split(":")[0] for line in nova("init p mosaic.fits").stdout.splitlines()] == [
        "mosaic-hdu1",
        "mosaic-hdu2",
    ]
    assert nova("import-labels p mosaic.cat.fits").stdout == "New labels: 5\n"


def test_a_cluster_that_loses_a_worker_gives_the_same_catalogues(nova, night, tmp_path):
    nova("detect night -o here --no-photometry")
    survey = Survey(bundled_model(), device="cpu")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        outcomes = run_on_cluster(survey, plan(survey, night, tmp_path / "there")[0], cluster.scheduler_address)
        first = next(outcomes)
        os.kill(cluster.workers[0].pid, 9)
        assert [outcome.sources for outcome in (first, *outcomes)] == [6] * 3
        assert done(nova(f"detect night -o there --no-photometry --scheduler {cluster.scheduler_address}")) == []
    for name in "012":
        here, there = (Table.read(f"{folder}/{name}.cat.fits") for folder in ("here", "there"))
        assert np.sort(there["X_IMAGE"]) == pytest.approx(np.sort(here["X_IMAGE"]), abs=1e-3)


def test_a_mosaics_catalogue_keeps_each_chips_checksum_and_fits_no_other_chip(nova):
    fits.HDUList([fits.PrimaryHDU(), *(fits.ImageHDU(star_field(STARS, seed=seed)) for seed in (0, 1))]).writeto(
        "m.fits"
    )
    nova("detect m.fits -o .")
    assert "".join(fits.getheader("m.cat.fits", 1)["HISTORY"]).count("IMAGESUM=") == 2
    nova("init p m.fits --hdu 1")
    assert "with HDU 2" in nova("import-labels p m.cat.fits", status=1).stderr


def test_an_export_spares_another_projects_catalogue(nova, tmp_path):
    for seed, status in enumerate((0, 1)):
        write_image(tmp_path / f"{seed}/a.fits", star_field(STARS, seed=seed))
        nova(f"init p{seed} {seed}/a.fits")
        result = nova(f"export p{seed} -o out", status)
    assert "catalogue of another a.fits" in result.stderr


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "not enough memory"),
        (
            RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes."),
            "not enough memory",
        ),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"), "not enough memory"),
        (ZeroDivisionError(), "a fault in Nova.\nTraceback"),
    ],
)
def test_running_out_of_memory_or_a_fault_on_one_file_stops_no_other(nova, night, monkeypatch, error, message):
    table = Survey.table

    def failing(survey, frame, notify):
        if frame.path.name == "1.fits":
            raise error
        return table(survey, frame, notify)

    monkeypatch.setattr(Survey, "table", failing)
    result = nova("candidates night -o out", status=1)
    assert done(result) == ["0", "2"]
    assert "1.fits: " in result.stderr
    assert message in result.stderr


def test_an_oversized_file_stops_no_other(nova, night):
    header = fits.getheader(night[1])
    header["NAXIS1"] = header["NAXIS2"] = 10**7
    night[1].write_bytes(header.tostring().encode() + bytes(2880))
    assert done(nova("candidates night -o out", status=1)) == ["0", "2"]


def test_the_images_of_the_fit_are_made_again_if_one_is_missing(image, tmp_path):
    survey = Survey(bundled_model(), device="cpu", images=True)
    [outcome] = run_here(survey, plan(survey, [image], tmp_path / "out")[0])
    assert (outcome.sources, plan(survey, [image], tmp_path / "out")[0]) == (6, [])
    (tmp_path / "out/stars.residual.fits").unlink()
    assert plan(survey, [image], tmp_path / "out")[0] == [outcome.task]


def test_what_the_detector_finds_out_about_a_frame_reaches_the_command(nova, image, monkeypatch):
    monkeypatch.setattr("nova_engine.exposure.Exposure.notices", ("The gain is set aside.",))
    assert "The gain is set aside." in nova("detect stars.fits -o out").stderr
