"""The PSF that is measured on a frame, against the one that the frame was drawn with."""

import numpy as np
import pytest
from scipy import ndimage
from star_fields import (
    airy,
    copies,
    counted,
    draw,
    exposure_of,
    gaussian,
    grid,
    magnitude_error,
    moffat,
    power_law,
    ring,
    scattered,
    shape_error,
    smoothed,
    trail,
)

from nova_engine.psf.table import Psf

FLUXES = np.geomspace(8e3, 4e5, 16)
SEEING = moffat(3.0)


def measured(pixels):
    return exposure_of(pixels).psf


@pytest.mark.parametrize(
    "profile",
    [
        pytest.param(SEEING, id="seeing"),
        pytest.param(gaussian(1.5), id="no wings"),
        pytest.param(moffat(3.0, 2.3), id="heavy wings"),
        pytest.param(moffat(3.0, stretch=1.6), id="elongated"),
        pytest.param(gaussian(5.5), id="wide"),
        pytest.param(ring(8), id="defocused"),
        pytest.param(trail(25), id="trailed"),
        pytest.param(copies(gaussian(1.4), [(0, 0), (7, -5)], [1, 0.4]), id="doubled"),
        pytest.param(copies(gaussian(1.4), [(0, 0), (-7, 3), (2, 8)], [1, 0.7, 0.7]), id="tripled"),
        pytest.param(copies(gaussian(1.3), [(0, 0), *[(x, 0) for x in range(8, 17)]], [7] + [1] * 9), id="slitless"),
    ],
)
def test_the_shape_and_the_total_flux_are_measured(profile):
    psf = measured(counted(draw(profile, grid(4), FLUXES, radius=28)))
    assert psf.stars >= 6
    assert psf.degree == 0
    assert shape_error(psf, profile) < 0.04
    assert abs(magnitude_error(psf, profile)) < 0.025


def test_stars_with_two_equal_lobes_keep_both():
    psf = measured(counted(draw(copies(gaussian(1.4), [(0, 0), (9, -7)]), grid(4), FLUXES)))
    assert psf.star.size == pytest.approx(1.43, rel=0.05)
    assert psf.image_at(0, 0, 5).sum() == pytest.approx(0.5, abs=0.02)


def test_three_close_lobes_are_centred_as_one_star():
    turns = 0.4 + np.arange(3) * 2 * np.pi / 3
    profile = copies(gaussian(1.3), 4 * np.column_stack([np.cos(turns), np.sin(turns)]))
    assert abs(magnitude_error(measured(counted(draw(profile, grid(4), FLUXES))), profile)) < 0.025


@pytest.mark.parametrize(("fwhm", "count"), [(3.0, 2500), (1.0, 4000)], ids=["crowded", "undersampled"])
def test_a_confused_field_gives_unbiased_fluxes_at_every_pixel_phase(fwhm, count):
    profile = moffat(fwhm)
    psf = measured(counted(draw(profile, scattered(count), power_law(count, 300, 1e5), radius=round(4 * fwhm) + 2)))
    errors = [magnitude_error(psf, profile, 100 + x, 100 + y) for x, y in [(0, 0), (0.45, 0), (0.45, 0.45)]]
    assert np.abs(errors).max() < 0.025


@pytest.mark.parametrize(("count", "shake"), [(12, 0.0), (28, 1.5)], ids=["regular", "dense"])
def test_the_neighbours_on_a_grid_are_no_part_of_the_psf(count, shake):
    psf = measured(counted(draw(gaussian(1.5), grid(count, shake=shake), 2e4, radius=8)))
    assert shape_error(psf, gaussian(1.5)) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_stars_and_galaxies_on_a_loose_grid_are_not_lobes(seed):
    is_star = np.random.default_rng(seed).random(49) < 0.5
    profiles = [gaussian(1.5 if star else 3.0) for star in is_star]
    psf = measured(counted(draw(profiles, grid(7, 224, 3.0, seed), np.where(is_star, 9e3, 3.6e4), 224, 12)))
    assert shape_error(psf, gaussian(1.5)) < 0.05


def test_the_neighbours_of_a_tiled_star_are_not_lobes():
    tile = counted(draw(moffat(3.0), scattered(400), power_law(400, 300, 1e5), radius=14))
    assert measured(np.tile(tile, (5, 5))).radius <= measured(tile).radius + 2


def test_the_psf_follows_a_change_over_the_frame():
    def profile_at(x, y):
        outward = ((x - 192) ** 2 + (y - 192) ** 2) / (2 * 192**2)
        return moffat(3.0 * (1 + 0.35 * outward), stretch=1 + 0.3 * x / 384)

    points = scattered(220, 384)
    psf = measured(counted(draw([profile_at(*point) for point in points], points, power_law(220, 5e3, 4e5), 384)))
    errors = [magnitude_error(psf, profile_at(x, y), x, y) for x, y in grid(3, 384)]
    assert psf.degree >= 2
    assert np.ptp(errors) < 0.025


def hot_pixels():
    rng, pixels = np.random.default_rng(4), np.zeros((256, 256))
    pixels[*rng.integers(0, 256, (2, 1200))] = np.exp(rng.uniform(5, 11, 1200))
    return pixels


def cosmic_rays():
    rng = np.random.default_rng(5)
    tracks = [np.outer(np.linspace(-1, 1, 7), rng.normal(0, 1.5, 2)) for _ in range(120)]
    return draw([copies(gaussian(0.25), track) for track in tracks], scattered(120), power_law(120, 3e3, 6e4), radius=6)


def galaxies():
    rng = np.random.default_rng(6)
    profiles = [moffat(rng.uniform(4, 9), 2.5, rng.uniform(1, 2)) for _ in range(60)]
    return draw(profiles, scattered(60), power_law(60, 1e4, 2e5))


def nebula():
    clouds = ndimage.gaussian_filter(np.random.default_rng(7).normal(size=(256, 256)), 9)
    return 250 * np.exp(0.7 * clouds / clouds.std())


def asteroids():
    return draw([trail(length) for length in (10, 20, 30)], [(128, 128), (128, 30), (30, 128)], 3e5)


@pytest.mark.parametrize("clutter", [hot_pixels, cosmic_rays, galaxies, nebula, asteroids])
def test_four_stars_set_the_psf_among_other_things(clutter):
    psf = measured(counted(draw(SEEING, grid(2), [3e4, 5e4, 7e4, 1e5]) + clutter()))
    assert psf.star.a == pytest.approx(1.48, rel=0.06)
    assert psf.star.b == pytest.approx(1.48, rel=0.06)


def test_saturated_stars_are_left_out():
    pixels = counted(draw(SEEING, grid(5), [3e6] * 18 + [1e5] * 7)).clip(max=30_000)
    assert shape_error(measured(pixels), SEEING) < 0.03


@pytest.mark.parametrize(
    ("pixels", "sigma"),
    [
        pytest.param(lambda: counted(draw(gaussian(1.5), grid(5), 150), 0.1), 1.53, id="few photons"),
        pytest.param(lambda: smoothed(counted(draw(gaussian(1.5), grid(4), 1e4))), 1.83, id="correlated noise"),
        pytest.param(lambda: draw(gaussian(2.5), grid(4), 1e4), 2.52, id="no noise"),
        pytest.param(lambda: counted(draw(gaussian(1.5), [(7.2, 7)], 2e4, 15)), 1.53, id="a stamp"),
        pytest.param(lambda: counted(draw(gaussian(0.55), [(30, 30)], 5e3, 60)), 0.62, id="one narrow star"),
        pytest.param(lambda: 1e-20 * counted(draw(gaussian(1.5), grid(4), 1e4)), 1.53, id="a tiny unit"),
    ],
)
def test_the_width_is_right_on_unusual_frames(pixels, sigma):
    psf = measured(pixels())
    assert psf.stars
    assert psf.star.size == pytest.approx(sigma, rel=0.06)


def test_scattered_blank_pixels_cost_few_stars():
    pixels = counted(draw(SEEING, grid(5), 5e4))
    pixels[np.random.default_rng(8).random(pixels.shape) < 0.1] = np.nan
    psf = measured(pixels)
    assert psf.stars >= 20
    assert shape_error(psf, SEEING) < 0.03


@pytest.mark.parametrize(
    "pixels",
    [
        pytest.param(lambda: counted(np.zeros((256, 256))), id="noise"),
        pytest.param(lambda: smoothed(counted(np.zeros((256, 256)))), id="correlated noise"),
        pytest.param(lambda: counted(np.zeros((256, 256)), 0.02), id="sparse counts"),
        pytest.param(lambda: counted(hot_pixels()), id="hot pixels"),
        pytest.param(lambda: counted(draw(moffat(9, 2.0, 2.0), [(128, 128)], 1e6, radius=80)), id="one galaxy"),
    ],
)
def test_a_frame_without_stars_says_so(pixels):
    exposure = exposure_of(pixels())
    assert exposure.psf.stars == 0
    assert exposure.psf.image_at(0, 0).sum() == pytest.approx(1, abs=0.002)
    assert "No star was found" in exposure.notices[-1]


@pytest.mark.parametrize("pixels", [np.zeros((40, 40)), np.full((40, 40), np.nan), np.arange(100.0).reshape(2, 50)])
def test_a_frame_that_has_no_sky_to_measure_says_why(pixels):
    exposure = exposure_of(pixels)
    assert exposure.psf.stars == 0
    assert exposure.psf.image_at(0, 0).sum() == pytest.approx(1, abs=0.002)
    assert "blank, constant or under 3 px wide" in exposure.notices[-1]


def test_compact_galaxies_do_not_widen_the_psf_of_a_few_bright_stars():
    sharp, points = moffat(2.0), grid(7)
    profiles = [sharp] * 4 + [moffat(2.35)] * 45
    psf = measured(counted(draw(profiles, points, [2e5, 1e5, 5e4, 3e4, *np.geomspace(1500, 5000, 45)], radius=12)))
    assert psf.star.size == pytest.approx(Psf.moffat(2.0).star.size, rel=0.03)


@pytest.mark.parametrize(("flux", "hole"), [([3e5], 0.33), ([3e5, 5e3, 4e3], 0.33), ([3e7], 0.55)])
def test_the_diffraction_rings_of_one_bright_star_are_learned(flux, hole):
    rings = airy(3.2, hole)
    psf = measured(counted(draw(rings, [(120.3, 130.1), (40, 50.4), (200.7, 60)][: len(flux)], flux, radius=40)))
    assert shape_error(psf, rings) < 0.15
    assert abs(magnitude_error(psf, rings)) < 0.15


@pytest.mark.parametrize("width", [2.2, 4])
def test_the_light_beyond_the_visible_diffraction_rings_counts_towards_a_stars_flux(width):
    rings = airy(width, 0.2)
    psf = measured(counted(draw(rings, grid(4), np.geomspace(3e5, 1e4, 16), radius=60)))
    assert abs(magnitude_error(psf, rings)) < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_a_ring_that_holds_most_of_the_light_is_not_taken_for_neighbours(seed):
    turns = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    ringed = copies(
        gaussian(1.3), [(0, 0), *zip(7 * np.cos(turns), 7 * np.sin(turns), strict=True)], [0.3] + [0.7 / 32] * 32
    )
    psf = measured(counted(draw(ringed, scattered(40, 256, seed), power_law(40, 5e3, 5e5, seed), radius=14)))
    assert shape_error(psf, ringed) < 0.1
    assert abs(magnitude_error(psf, ringed)) < 0.12


@pytest.mark.parametrize("seed", range(3))
def test_three_equal_lobes_are_found_among_many_faint_stars(seed):
    lobes = copies(gaussian(1.3), [(3.7, 1.6), (-3.2, 2.4), (-0.5, -4)])
    psf = measured(counted(draw(lobes, scattered(200, 512, seed), power_law(200, 1500, 3e5, seed), 512, 10)))
    assert shape_error(psf, lobes) < 0.15


def test_equal_stars_on_a_shaken_grid_never_pass_for_lobes():
    for seed in range(15):
        points = (grid(8, shake=seed / 4, seed=seed) * 0.8).reshape(8, 8, 2)[: 3 + seed % 3, :6].reshape(-1, 2)
        assert measured(counted(draw(gaussian(1.5), points, 2e4, radius=8))).noise_area < 35
