import subprocess
import sys
import weakref
from contextlib import ExitStack

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from series import SKY, draw, night, save, shifted_wcs, star_list, turned
from skies import distances, light, positions, tangent_wcs

import nova_engine
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.multi_image import forced

pytestmark = pytest.mark.filterwarnings("ignore::nova_engine.progress.NovaWarning")

SIDE = 160
POINTS, FLUX = star_list(16, SIDE, spacing=20, brightest=6e5, faintest=2e4)


def pixel_table(points, **columns):
    return Table({"X_IMAGE": points[:, 0] + 1, "Y_IMAGE": points[:, 1] + 1, **columns})


def sky_table(points):
    ra, dec = tangent_wcs().pixel_to_world_values(*points.T)
    return Table({"ra": ra, "dec": dec})


def blank_places(count, seed=0):
    places = np.random.default_rng(seed).uniform(12, SIDE - 12, (10 * count, 2))
    return places[distances(places, POINTS) > 11][:count]


@pytest.fixture(scope="module")
def transit(tmp_path_factory):
    """24 frames, of which three are trailed. The brightest star dims by 1% on eight."""
    changes = np.ones((24, len(FLUX)))
    changes[9:17, 0] = 0.99
    paths, shifts = night(tmp_path_factory.mktemp("night"), POINTS, FLUX, SIDE, changes, trailed=(3, 11, 20))
    return paths, shifts, changes[:, 0], nova_engine.measure(pixel_table(POINTS), paths, notify=print)


@pytest.fixture
def bands(tmp_path):
    """Two bands with their own seeing, zero point and grid. The second's WCS is off by half a pixel."""
    shift = np.array([4.0, -6.0])
    red = save(tmp_path / "red.fits", draw(POINTS, FLUX, SIDE), tangent_wcs(), FILTER="r", MAGZERO=26.0)
    pixels = draw(POINTS + shift, FLUX / 2, SIDE, fwhm=4.2, seed=1)
    return red, save(tmp_path / "green.fits", pixels, shifted_wcs(shift + 0.5), FILTER="g", MAGZERO=25.5)


def test_every_source_has_a_row_on_every_image(transit):
    paths, shifts, _, result = transit
    table = result.table
    assert table["NUMBER"].tolist() == list(range(1, 17)) * 24
    assert table["IMAGE_NAME"][::16].tolist() == [path.stem for path in paths]
    assert set(table["FILTER"]) == {"V"}
    assert table["MJD"][::16].value == pytest.approx(60000 + np.arange(24) / 720 + 30 / 86400, abs=1e-7)
    assert abs(positions(table).reshape(24, 16, 2) - POINTS - shifts[:, None]).max() < 0.1
    assert np.median(table["FLUX_REL"].reshape(24, 16), axis=0) == pytest.approx(1, abs=1e-5)


def test_a_transit_has_its_depth_true_errors_and_no_outlier(transit):
    *_, true, result = transit
    curve = result.source(1)
    misses = curve["FLUX_REL"] / true - np.mean(curve["FLUX_REL"] / true)
    assert misses.std() < 0.0022
    assert abs(misses).max() < 0.005
    assert 0.6 < (misses / curve["FLUXERR_REL"]).std() < 1.4
    assert result.variability["NUMBER"][0] == 1
    assert 1 not in result.comparison


def test_the_user_can_change_the_comparison_stars(transit):
    result = transit[-1].with_comparison([1])
    assert result.comparison == [1]
    brightening = result.source(2)["FLUX_REL"]
    assert brightening[9:17].mean() / brightening[:9].mean() == pytest.approx(1.01, abs=0.004)
    with pytest.raises(nova_engine.NovaError, match="No source has the NUMBER 99"):
        result.with_comparison([99])


def test_a_lone_target_is_compared_with_stars_that_are_not_listed(transit):
    paths, shifts, true, _ = transit
    result = nova_engine.measure(pixel_table(POINTS[:1] + shifts[6], NUMBER=[40]), paths[6:14])
    assert result.table["NUMBER"].tolist() == [40] * 8
    assert (result.table["FLUX_REL"] / true[6:14]).std() < 0.003
    assert len(result.comparison) > 10
    assert result.variability["LISTED"].sum() == 1


def test_no_frame_is_kept_once_it_is_measured(transit, monkeypatch):
    frames, most, measure_frame = weakref.WeakSet(), [], forced._measure_frame

    def counting(sources, aligned, name, frame, *others):
        frames.add(frame)
        most.append(len(frames))
        return measure_frame(sources, aligned, name, frame, *others)

    monkeypatch.setattr(forced, "_measure_frame", counting)
    nova_engine.measure(pixel_table(POINTS), transit[0][:6])
    assert (len(most), max(most)) == (6, 1)


def test_bands_give_colours_from_their_own_zero_points(bands):
    wide = nova_engine.measure(sky_table(POINTS), bands).wide
    assert wide["FLUX_FIT_r"].value == pytest.approx(FLUX, rel=0.04)
    assert (wide["MAG_FIT_g"] - wide["MAG_FIT_r"]).value == pytest.approx(2.5 * np.log10(2) - 0.5, abs=0.06)
    assert wide["ALPHA_J2000"].value == pytest.approx(sky_table(POINTS)["ra"].value, abs=1e-9)


def test_a_star_cut_by_the_edge_and_a_colour_are_no_variability():
    points, flux = np.vstack([POINTS, [80, -1]]), np.append(FLUX, 3e5)
    images = [draw(points, flux, SIDE, fwhm, seed=seed) for seed, fwhm in enumerate([3.0, 3.6, 4.2])]
    result = nova_engine.measure(pixel_table(points), images, aligned=True)
    assert np.isfinite(result.table["FLUX_FIT"]).all()
    assert np.isnan(result.table["VARIABILITY"][:17]).tolist() == [False] * 16 + [True]
    assert 17 not in result.comparison
    assert np.isnan(result.wide["VARIABILITY"]).all()


def test_the_images_of_one_band_are_averaged(transit):
    *_, result = transit
    one = result.table[:16]
    assert (result.wide["FLUX_FIT_V"] / FLUX).value == pytest.approx(0.9, abs=0.05)
    assert (result.wide["FLUXERR_FIT_V"] < one["FLUXERR_FIT"] / 3).all()


def test_blank_sky_has_unbiased_fluxes_and_true_errors(bands):
    table = Table(np.concatenate([nova_engine.measure(sky_table(blank_places(50, n)), bands).table for n in range(3)]))
    pulls = table["FLUX_FIT"] / table["FLUXERR_FIT"]
    assert abs(pulls.mean()) < 0.25
    assert 0.8 < pulls.std() < 1.25


def test_an_unlisted_neighbour_adds_no_light(tmp_path):
    target = blank_places(1)
    points = np.vstack([POINTS, target, target + np.array([5.5, 0])])
    image = save(tmp_path / "a.fits", draw(points, [*FLUX, 2e4, 8e4], SIDE))
    assert nova_engine.measure(pixel_table(target), image).table["FLUX_FIT"][0] == pytest.approx(2e4, rel=0.06)


def test_a_galaxy_keeps_its_flux_on_a_turned_image_with_other_seeing(tmp_path):
    place = max(blank_places(200), key=lambda at: distances(at, POINTS)[0] * (abs(at - SIDE / 2).max() < 45))[None]
    paths = []
    for degrees, fwhm in ((0, 3.0), (90, 4.0)):
        (x, y), blur = turned(place, degrees, SIDE)[0], 0.5 * fwhm
        galaxy = light(Ellipses.of(x, y, np.hypot(4, blur), np.hypot(1.5, blur), np.radians(degrees)), (SIDE, SIDE))
        pixels = draw(turned(POINTS, degrees, SIDE), FLUX, SIDE, fwhm) + 1e5 * galaxy / galaxy.sum()
        paths.append(save(tmp_path / f"{degrees}.fits", pixels))
    flux = nova_engine.measure(pixel_table(place), paths).table["FLUX_FIT"]
    assert flux.value == pytest.approx(1e5, rel=0.1)
    assert flux[1] / flux[0] == pytest.approx(1, abs=0.04)


def test_places_on_separate_fields_are_each_measured_where_they_lie(bands, tmp_path):
    other = save(tmp_path / "other.fits", draw(POINTS, FLUX, SIDE, seed=5), shifted_wcs([-5000, 0]))
    result = nova_engine.measure(sky_table(POINTS[:2] + np.array([[0, 0], [5000, 0]])), [bands[0], other])
    assert result.table["FLUX_FIT"].value == pytest.approx([FLUX[0], np.nan, np.nan, FLUX[1]], rel=0.03, nan_ok=True)
    assert (result.table["FLAGS"][1:3] & nova_engine.Flag.TRUNCATED).all()


def test_a_catalogue_of_another_image_is_placed_by_its_pattern(transit):
    paths, shifts, *_ = transit
    catalogue = pixel_table(POINTS + np.array([31.0, 12.0]), FLUX_AUTO=FLUX)
    assert abs(positions(nova_engine.measure(catalogue, paths[5]).table) - POINTS - shifts[5]).max() < 0.1


def test_pixel_positions_belong_to_the_image_that_the_table_names(transit):
    paths, shifts, *_ = transit
    table = pixel_table(POINTS[:1] + shifts[23], image=[paths[23].name])
    assert abs(positions(nova_engine.measure(table, [paths[0], paths[23]]).table[:1]) - POINTS[0]).max() < 0.1


def test_a_second_run_passes_over_its_own_output_in_the_folder(nova, bands):
    sky_table(POINTS[:2]).write("stars.fits")
    for _ in range(2):
        assert "2 sources on 2 images" in nova("measure stars.fits . -o out.fits --plot 1").output
    assert (bands[0].parent / "out.1.png").exists()
    assert "give one image to detect on" in nova("measure . . -o out.fits", status=2).output
    assert "2 sources on 1 image\n" in nova("measure stars.fits red.fits -o out.fits").output


def test_the_command_numbers_sources_as_detect_does(nova, bands):
    nova("detect red.fits -o out")
    nova("measure red.fits red.fits green.fits -o image.fits")
    nova("measure out/red.cat.fits green.fits red.fits -o wide.csv --wide")
    catalogue, table, wide = Table.read("out/red.cat.fits"), Table.read("image.fits", hdu=1), Table.read("wide.csv")
    assert {"NUMBER", "IMAGE_NAME", "FILTER", "MJD", "FLUX_APER", "FLUX_AUTO", "FLUXERR_REL"} <= set(table.colnames)
    assert abs(positions(table[: len(catalogue)]) - positions(catalogue)).max() < 0.3
    assert wide["NUMBER"].tolist() == catalogue["NUMBER"].tolist()
    assert wide["FLUX_FIT_r"].value == pytest.approx(catalogue["FLUX_FIT"].value, rel=0.01)


def test_together_lists_a_source_of_one_band_and_one_that_only_the_sum_shows(tmp_path):
    red_only, faint = blank_places(2, seed=3)
    paths = []
    for frame in range(10):
        band, shift = "gr"[frame // 5], np.array([0.7, -0.4]) * frame
        pixels = draw(np.vstack([POINTS, red_only, faint]) + shift, [*FLUX, 6e3 * (band == "r"), 420], SIDE, seed=frame)
        paths.append(save(tmp_path / f"{frame}.fits", pixels, FILTER=band))
    alone, together = (positions(nova_engine.measure(paths[0], paths[:n], together=n > 1).wide) for n in (1, 10))
    assert (distances([red_only, faint], alone) > 3).all()
    assert (distances([red_only, faint], together) < 1).all()
    assert len(together) <= len(POINTS) + 3


def test_images_that_cannot_be_read_or_placed_stop_no_other(nova, bands, tmp_path):
    save(tmp_path / "cloud.fits", draw(POINTS, 0 * FLUX, SIDE))
    (tmp_path / "broken.fits").write_text("not an image")
    pixel_table(POINTS).write("stars.csv")
    output = nova("measure stars.csv red.fits cloud.fits broken.fits green.fits -o out.fits", status=1).output
    assert "cloud cannot be placed: it has no WCS, and it shows no star" in output
    assert "broken.fits" in output
    assert set(Table.read("out.fits")["IMAGE_NAME"]) == {"red", "green"}
    nova("measure stars.csv red.fits cloud.fits -o out.fits --aligned")
    assert abs(Table.read("out.fits")["FLUX_FIT"][16:]).max() < 30 * np.sqrt(SKY)


def test_a_mosaic_with_no_wcs_asks_for_one_chip(tmp_path):
    chips = [fits.ImageHDU(draw(POINTS, FLUX, SIDE), name="SCI") for _ in range(2)]
    fits.HDUList([fits.PrimaryHDU(), *chips]).writeto(path := tmp_path / "mosaic.fits")
    with pytest.raises(nova_engine.NovaError, match="Choose one HDU"):
        nova_engine.measure(path, [path])


def test_no_image_is_overwritten(nova, bands):
    before = bands[1].read_bytes()
    assert "would be replaced" in nova("measure red.fits . -o green.fits", status=1).output
    assert bands[1].read_bytes() == before


def test_namesakes_keep_their_folders_and_a_name_stays_text(nova, tmp_path):
    for folder in ("night1", "night2"):
        save(tmp_path / folder / "a.fits", draw(POINTS, FLUX, SIDE, seed=len(folder)), FILTER="=1+1")
    save(tmp_path / "Süd.fits", draw(POINTS, FLUX, SIDE))
    pixel_table(POINTS[:1]).write("star.csv")
    nova("measure star.csv night1 night2 Süd.fits -o out.csv")
    table = Table.read("out.csv", encoding="utf-8")
    assert table["IMAGE_NAME"].tolist() == ["night1/a.fits", "night2/a.fits", "Süd"]
    assert not table["FILTER"][0].startswith("=")
    nova("measure star.csv Süd.fits -o out.fits")
    assert len(fits.getdata("out.fits")) == 1


def test_a_project_measures_its_curated_sources_and_marks_from_other_images(nova, bands, tmp_path):
    project, transient = nova_engine.Project.create(tmp_path / "project", bands), blank_places(1)[0]
    for star in POINTS[[0, 1]]:
        nova_engine.mark(project, "red.fits", *star + 1, "reject")
    nova_engine.mark(project, "green.fits", *transient + np.array([5, -5]))
    nova("measure project -o out.ecsv --wide")
    listed = positions(Table.read("out.ecsv"))
    assert (distances(POINTS, listed) < 0.3).tolist() == [False] * 2 + [True] * 14
    assert distances(transient, listed[-1:]) < 0.3


def test_measuring_from_a_table_imports_no_torch(bands, tmp_path):
    sky_table(POINTS).write(tmp_path / "stars.csv")
    code = "import sys; from nova_engine.cli import main; main(sys.argv[1:], standalone_mode=False)"
    code += "; print('torch' in sys.modules)"
    command = [sys.executable, "-c", code, "measure", "stars.csv", "red.fits", "-o", "out.fits"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.endswith("False\n")


def test_many_small_images_are_shared_among_processes_with_the_same_table(bands, monkeypatch):
    here = nova_engine.measure(sky_table(POINTS), bands).table
    monkeypatch.setattr("nova_engine.parallel.IMAGES_TO_A_PROCESS", 1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    with ExitStack() as files:
        hdus = [files.enter_context(fits.open(path)) for path in bands]
        assert len(nova_engine.measure(sky_table(POINTS), hdus).table) == len(here)
    monkeypatch.setattr("nova_engine.multi_image.forced._measure_frame", None)  # Only other processes can measure.
    there = nova_engine.measure(sky_table(POINTS), bands).table
    assert there["IMAGE_NAME"].tolist() == here["IMAGE_NAME"].tolist()
    assert there["FLUX_FIT"].value == pytest.approx(here["FLUX_FIT"].value)


def test_a_cluster_gives_the_same_table(bands):
    from distributed import LocalCluster

    here = nova_engine.measure(sky_table(POINTS), bands).table
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, dashboard_address=None) as cluster:
        there = nova_engine.measure(sky_table(POINTS), bands, scheduler=cluster.scheduler_address).table
    assert there["IMAGE_NAME"].tolist() == here["IMAGE_NAME"].tolist()
    assert there["FLUX_FIT"].value == pytest.approx(here["FLUX_FIT"].value)
