"""The scene fit and the measurements on it, with the true sources given, so that no detector takes part."""

from dataclasses import replace

import galsim
import numpy as np
import pytest
import sep
from scipy import ndimage

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.photometry import layout, rendering, solver
from nova_engine.photometry.measure import measure
from nova_engine.photometry.mixtures import CONCENTRATIONS, SERSIC_VARIANCES, psf_mixture, sersic_shares
from nova_engine.photometry.profiles import Profiles
from nova_engine.photometry.scene import fit_scene
from nova_engine.photometry.settings import Photometry
from nova_engine.psf.table import Psf
from nova_engine.sources import Sources

FWHM = 3.2
PSF, SEEING = Psf.moffat(FWHM), galsim.Moffat(3, fwhm=FWHM)
SIGMA = PSF.star.size[0]


def exposure_of(pixels, psf=PSF, **given):
    return replace(Exposure.of_pixels(np.asarray(pixels, "f4")), given_psf=psf, **given)


def grid(side, pitch, seed=0):
    line = np.arange(pitch / 2, side - pitch / 4, pitch)
    points = np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)
    return points + np.random.default_rng(seed).uniform(-0.5, 0.5, points.shape)


def noise(shape, sigma=1.0):
    return np.random.default_rng(0).normal(0, sigma, shape)


def galaxy(index, radius, side):
    """A galaxy of unit flux, drawn by GalSim at the centre of an image, and its adaptive moments."""
    profile = galsim.Sersic(index, half_light_radius=radius).shear(q=0.6, beta=30 * galsim.degrees)
    image = galsim.Convolve(profile, SEEING).drawImage(nx=side, ny=side, scale=1)
    moments = image.FindAdaptiveMom()
    sigma, stretch = moments.moments_sigma, moments.observed_shape.q**0.5
    return image.array.clip(0), Ellipses.of((side - 1) / 2, (side - 1) / 2, sigma / stretch, sigma * stretch, np.pi / 6)


def assert_honest(scene, flux):
    pulls = (scene.flux - flux) / scene.flux_error
    assert abs(pulls.mean()) < 0.2
    assert 0.8 < pulls.std() < 1.25


@pytest.mark.parametrize("sky", [0.1, 3, 100_000])
def test_stars_have_honest_errors_on_any_sky(sky):
    points, flux = grid(400, 20), 100 + 20 * np.sqrt(sky * PSF.noise_area)
    pixels = np.random.default_rng(0).poisson(PSF.render(points, flux, (400, 400)).clip(0) + sky)
    scene = fit_scene(exposure_of(pixels, given_gain=1), Ellipses.circles(points, SIGMA))
    assert_honest(scene, flux)
    assert scene.sky.mean() == pytest.approx(sky, abs=0.05 * sky**0.5)


@pytest.mark.parametrize(("sky", "flux"), [(0.1, 1000), (1000, 15_000)])
def test_discs_have_honest_errors(sky, flux):
    light, seen = galaxy(1, 3, 40)
    pixels = np.random.default_rng(0).poisson(np.tile(light, (15, 15)) * flux + sky)
    every = Ellipses.join(seen.shifted(40 * x, 40 * y) for x in range(15) for y in range(15))
    assert_honest(fit_scene(exposure_of(pixels, given_gain=1), every), flux)


@pytest.mark.parametrize(("index", "radius"), [(0.6, 5), (1, 20), (4, 6), (4, 20)])
def test_a_galaxy_gets_its_total_flux_radius_and_index(index, radius):
    light, seen = galaxy(index, radius, 300)
    flux = 400 * radius**2
    scene = fit_scene(exposure_of(flux * light + 50 + noise(light.shape)), seen)
    assert scene.flux[0] == pytest.approx(flux, rel=0.05)
    assert scene.profiles.size[0] == pytest.approx(radius, rel=0.1)
    assert scene.profiles.index[0] == pytest.approx(index, rel=0.15)
    assert scene.sky[0] == pytest.approx(50, abs=0.2)


def test_a_spirals_flux_covers_its_disc_though_its_ellipse_is_the_bulges():
    (disc, _), (bulge, _) = galaxy(0.8, 45, 400), galaxy(1, 12, 400)
    y, x = np.indices(disc.shape) - 199.5
    arms = 1 + 0.6 * np.cos(2 * np.arctan2(y, x) - 6 * np.log(np.hypot(x, y)))
    light = 1e6 * disc * arms + 2e5 * bulge
    scene = fit_scene(exposure_of(light + noise(light.shape)), Ellipses.of(199.5, 199.5, 14, 10, np.pi / 6))
    assert scene.flux[0] == pytest.approx(light.sum(), rel=0.1)


def test_a_galaxy_on_the_corner_of_four_tiles_is_fitted_whole(monkeypatch):
    light, seen = galaxy(2, 7, 240)
    points = grid(240, 30)
    exposure = exposure_of(5e4 * light + PSF.render(points, 500, light.shape) + noise(light.shape))
    sources = Ellipses.join([seen, Ellipses.circles(points, SIGMA)])
    whole = fit_scene(exposure, sources)
    monkeypatch.setattr(layout, "TILE", 120)
    tiled = fit_scene(exposure, sources, images=["model", "sky", "residual"])
    assert tiled.flux == pytest.approx(whole.flux, rel=0.02)
    assert sum(tiled.images.values()) == pytest.approx(exposure.pixels, abs=1e-3)
    assert tiled.images["residual"].std() == pytest.approx(1, abs=0.03)


def test_the_spread_tells_a_small_galaxy_from_a_star_and_makes_a_galaxy_of_it():
    light, seen = galaxy(1, 1.2, 100)
    pixels = 3000 * light + PSF.render([(20, 20)], 3000, light.shape) + noise(light.shape)
    scene = fit_scene(exposure_of(pixels), Ellipses.of([seen.x[0], 20], [seen.y[0], 20], SIGMA, SIGMA))
    assert (scene.spread > 5 * scene.spread_error).tolist() == scene.profiles.is_galaxy.tolist() == [True, False]
    assert scene.flux == pytest.approx(3000, rel=0.03)


def test_close_pairs_get_their_own_fluxes_and_centres_with_larger_errors():
    first = grid(400, 25)
    points, flux = np.concatenate([first, first + np.array([3.2, 1])]), np.repeat([400, 250], len(first))
    exposure = exposure_of(PSF.render(points, flux, (400, 400)) + noise((400, 400)))
    scene = fit_scene(exposure, Ellipses.circles(points + noise(points.shape, 0.3), SIGMA))
    assert_honest(scene, flux)
    assert np.median(abs(scene.profiles.centres - points)) < 0.08
    assert np.median(scene.flux_error) > 1.15 * PSF.noise_area**0.5


def test_a_spurious_neighbour_costs_a_bright_star_little():
    exposure = exposure_of(PSF.render([(40, 40)], 1e5, (80, 80)) + noise((80, 80)))
    scene = fit_scene(exposure, Ellipses.of([40, 41.5], 40, SIGMA, SIGMA))
    assert scene.flux[0] == pytest.approx(1e5, rel=0.03)
    assert scene.flux_error[0] < 3000


def test_stars_take_the_psf_at_their_place():
    narrow, wide = PSF.basis[0], ndimage.gaussian_filter(PSF.basis[0], 0.9 * PSF.oversampling)
    varying = Psf(np.array([narrow + wide, wide - narrow, 0 * wide]) / 2, PSF.oversampling, 0, (200, 200))
    points = grid(200, 40)
    exposure = exposure_of(varying.render(points, 1e4, (200, 200)) + noise((200, 200)), varying)
    scene = fit_scene(exposure, Ellipses.circles(points, SIGMA))
    assert scene.flux == pytest.approx(1e4, rel=0.005)
    assert not scene.profiles.is_galaxy.any()


def test_forced_photometry_is_unbiased_for_sources_too_faint_to_see():
    points = grid(400, 14)
    exposure = exposure_of(PSF.render(points, 3, (400, 400)) + noise((400, 400)))
    scene = fit_scene(exposure, Profiles.stars(*points.T), hold=True)
    assert_honest(scene, 3)
    assert (scene.flux < 0).mean() > 0.2
    assert scene.profiles.centres == pytest.approx(points)


def test_frozen_sources_are_subtracted_and_left_as_they_are():
    points = np.array([(40.0, 40), (43, 40)])
    exposure = exposure_of(PSF.render(points, [900, 300], (80, 80)) + noise((80, 80)))
    start = Profiles.of_shapes(Ellipses.circles(points), np.nan, [900, np.nan])
    scene = fit_scene(exposure, start, quick=True, frozen=np.array([True, False]))
    assert scene.flux.tolist() == [900, pytest.approx(300, abs=20)]
    assert np.isnan(scene.flux_error).tolist() == [True, False]


def test_the_gain_changes_errors_and_no_flux():
    points = grid(100, 25)
    pixels = PSF.render(points, 0.1, (100, 100)) + noise((100, 100), 3e-4)
    low, high = (fit_scene(exposure_of(pixels, given_gain=g), Ellipses.circles(points, SIGMA)) for g in (1, 1e6))
    assert low.flux.tolist() == high.flux.tolist()
    assert (low.flux_error > 10 * high.flux_error).all()


def test_a_saturated_star_is_flagged_and_fitted_from_its_wings():
    points = np.array([(40.2, 40.4), (110, 40)])
    pixels = np.minimum(PSF.render(points, [2e6, 2e4], (80, 150)) + noise((80, 150), 10), 10_000)
    seen = Ellipses.circles(points, [2 * SIGMA, SIGMA])
    columns = measure(exposure_of(pixels, given_saturation=10_000), seen, Photometry()).columns
    assert columns["FLUX_FIT"] == pytest.approx([2e6, 2e4], rel=0.02)
    assert columns["FLAGS"].tolist() == [4, 0]


def test_the_sky_steps_at_the_seams_of_amplifiers():
    points = np.array([(x, y) for x in (126.0, 129.5) for y in (30 + x % 2 * 30, 180 + x % 2 * 30)])
    steps = np.kron([[0, 8], [16, 3]], np.ones((128, 128)))
    exposure = exposure_of(PSF.render(points, 600, steps.shape) + steps + noise(steps.shape))
    scene = fit_scene(exposure, Ellipses.circles(points, SIGMA), images=["sky"])
    assert scene.flux == pytest.approx(600, rel=0.04)
    assert abs(scene.images["sky"] - steps).max() < 0.5


def test_errors_are_larger_where_the_sky_is_rough():
    points = grid(400, 25)
    rough = 8 * ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(400, 400)), 1.5)
    rough[:, :280] = 0
    exposure = exposure_of(PSF.render(points, 600, rough.shape) + rough + noise(rough.shape))
    scene = fit_scene(exposure, Ellipses.circles(points, SIGMA))
    pulls = (scene.flux - 600) / scene.flux_error
    assert 0.7 < pulls[points[:, 0] < 250].std() < 1.3
    assert pulls[points[:, 0] > 300].std() < 1.7


def test_flags_are_sextractors():
    points = np.array([(30, 30), (70, 30), (110, 30), (30, 70), (35, 70), (2, 50), (145, 70)], float)
    pixels = PSF.render(points, 2000, (100, 152)) + noise((100, 152))
    pixels[32, 73] = pixels[22:38, 112:116] = np.nan
    columns = measure(exposure_of(pixels), Ellipses.circles(points, SIGMA), Photometry()).columns
    assert columns["FLAGS"].tolist() == [0, 0, 1, 3, 3, 8 + 16, 16]
    assert columns["FLUX_AUTO"][1:5] == pytest.approx(columns["FLUX_AUTO"][0], rel=0.04)


def test_a_source_with_no_usable_pixel_has_no_flux():
    pixels = noise((100, 100))
    pixels[:60, :60] = np.nan
    columns = measure(exposure_of(pixels), Profiles.stars([25, -200], [25, 50]), Photometry(), hold=True).columns
    assert np.isnan([columns[name] for name in ("FLUX_FIT", "FLUX_AUTO", "FLUX_APER")]).all()


def test_each_aperture_has_its_correction():
    points = grid(120, 40)
    exposure = exposure_of(PSF.render(points, 1e5, (120, 120)) + noise((120, 120)))
    columns = measure(exposure, Ellipses.circles(points, SIGMA), Photometry(aperture="4, 12")).columns
    for suffix in ("", "_1"):
        assert columns[f"FLUX_APER{suffix}"] * columns[f"APCOR{suffix}"] == pytest.approx(1e5, rel=0.015)
    assert columns["APCOR"][0] > 1.8


def test_a_galaxys_total_flux_includes_its_listed_clumps():
    light, seen = galaxy(1, 8, 160)
    exposure = exposure_of(2e4 * light + PSF.render([(90, 84)], 4000, light.shape) + noise(light.shape))
    sources = Sources.at(Ellipses.join([seen, Ellipses.of(90, 84, SIGMA, SIGMA)]), id=[7, 3], parent=[0, 7])
    assert measure(exposure, sources, Photometry()).columns["FLUX_FIT"] == pytest.approx([2.4e4, 4000], rel=0.03)


def test_cosmic_rays_and_hot_pixels_beside_stars_spoil_no_flux():
    points = grid(120, 30)
    pixels = PSF.render(points, 300, (120, 120)) + noise((120, 120))
    x, y = np.rint(points).astype(int).T
    pixels[y[::2] + 1, x[::2] + 1] += 200
    for step in range(-3, 4):
        pixels[y[1::2] + step, x[1::2] + 2] += 60
    columns = measure(exposure_of(pixels), Ellipses.circles(points, SIGMA), Photometry()).columns
    assert columns["FLUX_FIT"] == pytest.approx(np.full(len(points), 300), rel=0.1)
    assert np.median(columns["FLUX_AUTO"]) == pytest.approx(280, rel=0.1)


def test_a_source_that_no_model_fits_is_flagged():
    points = np.array([[30.0, 30], [70, 30]])
    pixels = PSF.render(points, 1e5, (60, 100))
    pixels[29:32, 29:32] *= [[1, 0.1, 1], [0.1, 0.1, 0.1], [1, 0.1, 1]]  # The converter has overflowed.
    measured = measure(exposure_of(pixels + noise((60, 100))), Ellipses.circles(points, SIGMA), Photometry())
    assert (measured.columns["FLAGS"] & 1).tolist() == [1, 0]


def test_the_halo_of_an_elliptical_with_a_small_core_is_not_taken_for_sky():
    (core, seen), (halo, _) = galaxy(1, 2, 301), galaxy(2, 22, 301)
    scene = fit_scene(exposure_of(6e4 * core + 3e5 * halo + noise(core.shape)), seen.grown(1.2), images=["sky"])
    assert scene.flux[0] == pytest.approx(3.6e5, rel=0.07)
    assert scene.images["sky"].max() < 2


def test_the_sky_does_not_take_in_the_light_that_a_sources_model_lacks():
    points = grid(200, 50)
    pixels = Psf.moffat(1.25 * FWHM, 2).render(points, 1500, (200, 200)) + noise((200, 200))
    scene = fit_scene(exposure_of(pixels), Profiles.stars(*points.T), hold=True)
    assert scene.sky.mean() < 0.8


def test_faint_ellipticals_learn_their_index_from_each_other(monkeypatch):
    light, seen = galaxy(4, 3, 56)
    every = Ellipses.join(seen.shifted(56 * x, 56 * y) for x in range(9) for y in range(9))
    exposure = exposure_of(np.tile(light, (9, 9)) * 500 + noise((504, 504)))
    together = np.median(fit_scene(exposure, every).flux)
    monkeypatch.setattr("nova_engine.photometry.patch_fit._PRIOR_GALAXIES", 1e9)
    assert abs(together - 500) < 0.9 * abs(np.median(fit_scene(exposure, every).flux) - 500)


def test_the_outskirts_of_ellipticals_do_not_raise_the_sky():
    stamp, seen = galaxy(4, 3, 161)
    points = np.rint(grid(560, 70))
    pixels = noise((720, 720))
    for x, y in points.astype(int):
        pixels[y : y + 161, x : x + 161] += 1200 * stamp
    scene = fit_scene(exposure_of(pixels[80:-80, 80:-80]), Ellipses.of(*points.T, seen.a, seen.b, seen.theta))
    assert scene.sky.mean() == pytest.approx(0, abs=0.006)


def test_isolated_stars_apertures_use_the_frames_own_sky_where_the_fits_hardly_differs():
    points = grid(400, 40)
    exposure = exposure_of(PSF.render(points, 300, (400, 400)) + noise((400, 400)))
    fluxes = measure(exposure, Ellipses.circles(points, SIGMA), Photometry(aperture=10)).columns["FLUX_APER"]
    light = exposure.snr_image * exposure.sky.scaled_noise((slice(None), slice(None))) * exposure.sky.unit
    assert fluxes == pytest.approx(sep.sum_circle(light, *points.T, 5, subpix=0)[0], abs=0.3)


def test_the_order_that_suits_the_cache_keeps_that_of_overlapping_sources():
    rng = np.random.default_rng(0)
    low = rng.integers(0, 490, (600, 2))
    windows, order = np.column_stack([low, low + 10])[:, [0, 2, 1, 3]], rng.permutation(600)
    rearranged = solver.cache_friendly(order, np.ascontiguousarray(windows), (500, 500))
    first, second = np.nonzero((abs(low[:, None] - low) < 10).all(2))
    before, after = np.argsort(order), np.argsort(rearranged)
    assert np.array_equal(before[first] < before[second], after[first] < after[second])
    assert np.corrcoef(after, low[:, 1])[0, 1] > 0.98


@pytest.mark.parametrize("radius", [3, 8])
def test_a_resolved_galaxy_is_the_convolution_of_its_mixtures_with_or_without_derivatives(radius):
    """A smaller one shows the PSF's fine detail too, which the mixture lacks."""
    moments, shares = psf_mixture(PSF)
    optics = rendering.Optics(PSF.basis, PSF.oversampling, moments, shares, sersic_shares())
    parameters = np.array([0, 1, 0, 0, np.log(radius), 0, 0, 0])
    moving, held = (np.zeros((count, 61, 61), np.float32) for count in (solver.GALAXY, solver.STAR))
    for planes in (moving, held):
        rendering.draw_galaxy(optics, np.ones(1), 30.0, 30.0, parameters, planes)
    assert held[rendering.FLUX] == pytest.approx(moving[rendering.FLUX], abs=1e-7)
    variances = radius**2 * SERSIC_VARIANCES[:, None] + moments[:, 0]
    peaks = np.outer(sersic_shares()[len(CONCENTRATIONS) // 2], shares) / (2 * np.pi * variances)
    expected = (peaks * np.exp(-(np.arange(31)[:, None, None] ** 2) / (2 * variances))).sum((1, 2))
    assert moving[rendering.FLUX, 30, 30:] == pytest.approx(expected, abs=0.01 * expected[0])
