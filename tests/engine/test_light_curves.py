import numpy as np
import pytest

from nova_engine.multi_image.bands import wide_names
from nova_engine.multi_image.light_curves import LightCurves, choose_comparison

FRAMES, STARS = 120, 40
LEVELS = np.geomspace(1e6, 3e3, STARS)
UNSATURATED, ALL = np.zeros((FRAMES, STARS), bool), np.ones(STARS, bool)


def series(change=1.0, seed=0):
    """Return one kind of flux with photon noise, under changing cloud, and its errors."""
    rng = np.random.default_rng(seed)
    true = LEVELS * change * rng.uniform(0.5, 1, (FRAMES, 1))
    return rng.normal(true, np.sqrt(true))[None], np.sqrt(true)[None]


def curves_of(flux, error, saturated=UNSATURATED):
    return LightCurves.of(flux, error, saturated, choose_comparison(flux, error, saturated, ALL))


def pulls(curves):
    return (curves.flux - curves.median) / curves.error


def test_cloud_is_taken_out_and_errors_are_true():
    curves = curves_of(*series())
    assert pulls(curves).std(axis=0) == pytest.approx(1, abs=0.25)
    assert curves.variability.max() < 1.5


def test_a_transit_of_the_brightest_star_keeps_its_depth_ranks_first_and_marks_no_other():
    change = np.ones((FRAMES, STARS))
    change[40:80, 0] = 0.99
    curves = curves_of(*series(change))
    assert 0 not in curves.comparison
    assert curves.variability.argmax() == 0
    assert curves.flux[40:80, 0].mean() / curves.flux[:40, 0].mean() == pytest.approx(0.99, abs=0.001)
    assert curves.variability[1:].max() < 1.5


def test_errors_grow_to_the_scatter_of_the_field():
    flux, error = series()
    flux *= np.random.default_rng(1).normal(1, 0.004, flux.shape)
    spread = pulls(curves_of(flux, error / 2)).std(axis=0)
    assert (np.median(spread[:10]), np.median(spread[-10:])) == pytest.approx((1, 1), abs=0.15)


def test_a_cosmic_ray_on_a_comparison_star_moves_no_other_and_makes_no_variable():
    flux, error = series()
    flux[0, 7, 0] *= 1.2
    curves = LightCurves.of(flux, error, UNSATURATED, np.arange(6))
    assert abs(pulls(curves)[7, 1:]).max() < 4
    assert curves.variability[0] < 1.5


def test_each_source_takes_its_steadier_flux():
    flux, error = (np.repeat(each, 2, axis=0) for each in series())
    flux[0, ::15, 3] *= 0.9
    flux[1, ::15, 4] *= 0.9
    curves = curves_of(flux, error)
    assert curves.kind[3:5].tolist() == [1, 0]
    assert abs(pulls(curves)[:, 3:5]).max() < 4.5


def test_saturated_stars_and_galaxies_are_not_chosen():
    saturated, is_star = UNSATURATED.copy(), ALL.copy()
    saturated[:, 0], is_star[1] = True, False
    assert choose_comparison(*series(), saturated, is_star).min() == 2


def test_a_star_that_drifts_off_the_frame_leaves_no_step():
    flux, error = series()
    flux[0, 60:, :3] = np.nan
    assert np.nanmax(curves_of(flux, error).variability) < 1.5


def test_an_image_under_thick_cloud_has_no_points():
    flux, error = series()
    flux[0, 5] = np.random.default_rng(1).normal(0, error[0, 5])
    assert np.flatnonzero(np.isnan(curves_of(flux, error).flux).any(axis=1)).tolist() == [5]


def test_band_names_suit_any_format_and_differ():
    assert wide_names(["g'", "R", "r", "=1+1", "SDSS i", "α"]) == ["g", "R", "r_2", "1_1", "SDSS_i", "band"]  # noqa: RUF001
