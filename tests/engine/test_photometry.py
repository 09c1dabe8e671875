import shutil
import subprocess

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from scipy import ndimage
from scipy.spatial import KDTree
from skies import STARS, distances, light, positions, star_field, write_image

import nova_engine as nova
from nova_engine.geometry.ellipses import Ellipses

FLUX = 2 * np.pi * 1.6**2 * 40 * 5
"""Of each of `STARS`."""


def moffat_field(side, pitch, flux, seed=0, sky=400):
    """Photon counts of isolated stars on a shaken grid. Returns the pixels and the true positions."""
    rng, pixels, offsets = np.random.default_rng(seed), np.zeros((side, side)), np.arange(-15, 16)
    grid = np.stack(np.meshgrid(*[np.arange(pitch, side - 16, pitch)] * 2), -1).reshape(-1, 2)
    points = grid + rng.uniform(-0.5, 0.5, grid.shape)
    for (x, y), (dx, dy) in zip(grid, points - grid, strict=True):
        stamp = (1 + ((offsets - dx) ** 2 + 1.3 * (offsets[:, None] - dy) ** 2) / 16) ** -4.5
        pixels[y - 15 : y + 16, x - 15 : x + 16] += flux * stamp / stamp.sum()
    return rng.poisson(pixels + sky).astype("f4"), points


def matched(table, points):
    return table[KDTree(positions(table)).query(points)[1]]


@pytest.mark.parametrize("flux", [2000, 40_000])
def test_errors_are_honest(detector, flux):
    pixels, points = moffat_field(500, 32, flux)
    table = matched(detector.catalog(pixels, photometry=nova.Photometry(gain=1, aperture=22)), points)
    pulls = {name: (table[f"FLUX_{name}"] - flux) / table[f"FLUXERR_{name}"] for name in ("APER", "AUTO", "FIT")}
    for kind in ("", "WIN"):
        for axis, true in zip("XY", points.T, strict=True):
            pulls[axis + kind] = (table[f"{axis}{kind}_IMAGE"] - 1 - true) / np.sqrt(table[f"ERR{axis}2{kind}_IMAGE"])
    assert {name: np.std(values) for name, values in pulls.items() if not 0.8 < np.std(values) < 1.25} == {}
    assert np.median(table["FLUX_FIT"]) == pytest.approx(flux, rel=0.02)
    assert np.median(table["BACKGROUND"]) == pytest.approx(400, abs=2)


def test_errors_allow_for_correlated_noise(detector):
    pixels, points = moffat_field(500, 32, 3000)
    table = matched(detector.catalog(ndimage.gaussian_filter(pixels, 0.8)), points)
    assert np.std(table["FLUX_APER"] / table["FLUXERR_APER"].mean()) == pytest.approx(1, abs=0.25)


@pytest.mark.skipif(not shutil.which("source-extractor"), reason="needs SExtractor")
def test_isolated_stars_agree_with_sextractor(tmp_path, detector):
    path = write_image(tmp_path / "a.fits", moffat_field(300, 40, 30_000)[0])
    names = ["X_IMAGE", "Y_IMAGE", "XWIN_IMAGE", "YWIN_IMAGE", "FLUX_APER", "FLUX_AUTO", "FLUX_RADIUS", "ALPHA_J2000"]
    (tmp_path / "default.param").write_text("\n".join(names))
    options = ["-FILTER", "N", "-CATALOG_TYPE", "FITS_1.0", "-CATALOG_NAME", "theirs.fits"]
    subprocess.run(["source-extractor", path, *options], cwd=tmp_path, check=True, capture_output=True)
    theirs = Table.read(tmp_path / "theirs.fits")
    ours = matched(detector.catalog(path), positions(theirs))
    for name in names[:4]:
        assert np.median(abs(ours[name] - theirs[name])) < 0.05
    for name in names[4:]:
        assert np.median(ours[name] / theirs[name]) == pytest.approx(1, abs=0.02 if "RADIUS" in name else 0.01)


def test_the_fit_splits_a_blend_that_apertures_cannot(detector):
    pair = Ellipses.of([110, 114.2], [80, 80.5], 1.6, 1.6)
    table = matched(
        detector.catalog(star_field(Ellipses.join([STARS, pair[:1]])) + 5 * light(pair[1:], peak=15)), pair.centres
    )
    assert list(table["FLUX_FIT"]) == pytest.approx([FLUX, FLUX * 15 / 40], rel=0.07)
    assert all(nova.Flag.BLENDED in nova.Flag(int(flags)) for flags in table["FLAGS"])


def test_the_header_records_the_observation_and_the_notices(tmp_path, detector):
    cards = {"GAIN": 500, "BUNIT": "adu", "MAGZP": 24, "FILTER": "V", "DATE-OBS": "2020-01-01T00:00:00", "EXPTIME": 864}
    fits.writeto(tmp_path / "a.fits", moffat_field(200, 40, 1e5)[0], fits.Header(cards))
    told = []
    meta = detector.catalog(tmp_path / "a.fits", notify=told.append).meta
    assert [meta[name] for name in ("FILTER", "EXPTIME", "MJD-AVG", "MAGZERO")] == ["V", 864, 58849.005, 24]
    assert meta.get("GAIN") != 500
    assert "gain" in told[0].lower()
    assert meta["NOTICE1"] == told[0]


def test_the_command_takes_a_psf_and_apertures_and_writes_the_images(tmp_path, nova):
    pixels = star_field(STARS)
    write_image(tmp_path / "a.fits", pixels)
    fits.writeto(tmp_path / "psf.fits", light(Ellipses.of(12, 12, 1.6, 1.6), (25, 25)))
    nova("detect a.fits -o out --psf psf.fits --aperture 4,8 --images")
    table = Table.read(tmp_path / "out/a.cat.fits")
    assert (table.meta["PSFSTARS"], table.meta["APERTURE"], table.meta["APERTUR1"]) == (0, 4, 8)
    assert list(table["FLUX_APER_1"] * table["APCOR_1"]) == pytest.approx([FLUX] * len(STARS), rel=0.05)
    model, residual, sky = (fits.getdata(tmp_path / f"out/a.{kind}.fits") for kind in ("model", "residual", "sky"))
    assert model + residual + sky == pytest.approx(pixels, abs=0.01)
    assert (model.sum(), residual.std()) == pytest.approx((FLUX * len(STARS), 5), rel=0.03)
    assert fits.getval(tmp_path / "out/a.sky.fits", "CRVAL1") == 150
    assert "diameters" in nova("detect a.fits -o out --aperture 4,wide", status=1).output


def test_magnitudes_need_a_zero_point(detector, image):
    assert "MAG_AUTO" not in detector.catalog(image).colnames
    table = detector.catalog(image, photometry=nova.Photometry(zero_point=25))
    assert np.median(table["MAG_FIT"]) == pytest.approx(25 - 2.5 * np.log10(FLUX), abs=0.03)
    shares = np.asarray(table["FLUXERR_FIT"] / table["FLUX_FIT"])
    assert np.asarray(table["MAGERR_FIT"]) == pytest.approx(1.0857 * shares, rel=1e-3)


def test_an_error_plane_sets_the_errors_and_a_mask_hides_a_source(tmp_path, detector):
    pixels = star_field(STARS)
    planes = {"SCI": pixels, "ERR": np.full_like(pixels, 10), "DQ": (light(STARS[:1]) > 0.01).astype("i2")}
    fits.HDUList([fits.PrimaryHDU(), *(fits.ImageHDU(data, name=name) for name, data in planes.items())]).writeto(
        tmp_path / "a.fits"
    )
    table = detector.catalog(tmp_path / "a.fits")
    assert distances(STARS.centres[0], positions(table)) > 20
    assert list(table["FLUXERR_APER"]) == pytest.approx([10 * np.sqrt(np.pi * 2.5**2)] * 5, rel=0.02)


def test_completeness_rises_through_its_limits(tmp_path, nova):
    write_image(tmp_path / "a.fits", moffat_field(256, 60, 8000)[0])
    assert "Nova: 50% at mag" in nova("completeness a.fits -o out -n 600 --zero-point 25").stdout
    table = Table.read(tmp_path / "out/a.completeness.ecsv")
    assert table["INJECTED"].sum() == 600
    assert table["NOVA"][0] < 0.2 < 0.9 < table["NOVA"][-1]
    assert 3 < table.meta["NOVA50"] * table["SNR"][0] / table["FLUX"][0] < 5.5
    assert table.meta["NOVA50"] < table.meta["NOVA90"] < table.meta["SEP90"]
    assert (tmp_path / "out/a.completeness.png").exists()


def test_a_rejected_neighbour_stays_out_of_the_aperture(tmp_path):
    pair = Ellipses.of([110, 116], 80, 1.6, 1.6)
    project = nova.Project.create(
        tmp_path / "p", write_image(tmp_path / "a.fits", star_field(Ellipses.join([STARS, pair])))
    )
    nova.mark(project, "a", 117, 81, "reject")
    [kept] = matched(Table.read(nova.export(project, tmp_path)[0]), pair.centres[:1])
    assert (kept["FLUX_AUTO"], kept["FLAGS"] & 1) == (pytest.approx(FLUX, rel=0.1), 1)


def test_stars_on_a_wide_galaxy_are_taken_off_it_and_a_verdict_on_one_spares_it(tmp_path):
    galaxy, stars = Ellipses.of(200, 200, 14, 14), Ellipses.of([207, 180], [203, 215], 1.6, 1.6)
    pixels = star_field(Ellipses.join([STARS, stars]), (400, 400), peak=150) + 5 * light(galaxy, (400, 400), peak=4)
    project = nova.Project.create(tmp_path / "p", write_image(tmp_path / "a.fits", pixels))
    nova.mark(project, "a", 194, 198, "reject")
    [row] = matched(Table.read(nova.export(project, tmp_path)[0]), galaxy.centres)
    assert (row["FLUX_AUTO"], row["FLAGS"]) == (pytest.approx(2 * np.pi * 14**2 * 20, rel=0.05), 2)


def test_a_star_on_a_filament_is_fitted_above_it_and_its_aperture_is_flagged(detector):
    filament = 30 * np.exp(-0.5 * ((np.arange(224) - 80) / 9) ** 2)
    stars = matched(detector.catalog(star_field(STARS) + filament), STARS.centres)
    assert list(stars["FLUX_FIT"]) == pytest.approx([FLUX] * len(STARS), rel=0.05)
    assert stars["FLAGS"].tolist() == [0, 1, 0, 0, 0, 0]
