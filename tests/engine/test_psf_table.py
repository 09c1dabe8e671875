"""The PSF table, and the forms in which a user can give one."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.modeling.models import Gaussian1D
from astropy.nddata import NDData
from photutils.psf import CircularGaussianPRF, GriddedPSFModel, ImagePSF
from star_fields import gaussian, magnitude_error, moffat, stamp

from nova_engine.errors import NovaError
from nova_engine.psf.given import as_psf
from nova_engine.psf.stamps import evaluate_stamp
from nova_engine.psf.table import Psf

ELONGATED = moffat(2.5, 4.0, 1.5)


def oversampled(profile, factor, side):
    """The light in a whole pixel at each of a finer grid of offsets."""
    axis = (np.arange(side) - (side - 1) / 2) / factor
    within = (np.arange(5) - 2) / 5
    return np.mean([profile(axis + u, axis[:, None] + v) for u in within for v in within], axis=0)


def assert_draws(psf, profile, tolerance=0.01):
    star = stamp(profile, 0.3, -0.4, 8)
    assert psf.image_at(50.3, 19.6, 8) == pytest.approx(star, abs=tolerance * star.max())


@pytest.mark.parametrize("fwhm", [1.5, 3.0, 8.0])
def test_a_moffat_star_is_drawn_at_its_place_with_unit_flux(fwhm):
    psf = Psf.moffat(fwhm)
    assert_draws(psf, moffat(fwhm), 0.02)
    image = psf.render([(60.3, 50.6)], 7.0, (110, 130))
    y, x = np.indices(image.shape)
    assert image.sum() == pytest.approx(7, rel=0.002)
    assert [np.average(x, weights=image), np.average(y, weights=image)] == pytest.approx([60.3, 50.6], abs=0.005)


def test_the_summaries_are_those_of_a_gaussian():
    psf = Psf.from_image(gaussian(2.0)(*np.mgrid[-12:13, -12:13]))
    assert psf.fwhm == pytest.approx(4.71, rel=0.01)
    assert psf.noise_area == pytest.approx(4 * np.pi * 2.0**2, rel=0.01)
    assert psf.radius_holding(1 - np.exp(-2)) == pytest.approx(4.0, abs=0.5)


def test_the_derivatives_are_by_the_stars_position():
    psf, (at, right, above) = Psf.moffat(3.0), np.empty((3, 3, 9, 11))
    for out, x, y in ((at, 5.2, 4.1), (right, 5.2001, 4.1), (above, 5.2, 4.1001)):
        evaluate_stamp(psf.basis, psf.oversampling, np.ones(1), x, y, out)
    assert at[1:] == pytest.approx(np.array([right[0] - at[0], above[0] - at[0]]) / 1e-4, abs=2e-5)


def test_no_stars_and_stars_off_the_frame_draw_nothing():
    for points in (np.empty((0, 2)), [(-100, 5), (5, 300)]):
        assert not Psf.moffat(3.0).render(points, 1.0, (20, 30)).any()


@pytest.mark.parametrize(("factor", "side"), [(1, 41), (2, 80), (5, 201)])
def test_an_image_of_any_sampling_and_scale_is_taken(factor, side):
    assert_draws(as_psf(123 * oversampled(ELONGATED, factor, side), factor), ELONGATED, 0.02)


def test_a_file_says_its_oversampling(tmp_path):
    fits.writeto(path := tmp_path / "psf.fits", oversampled(ELONGATED, 3, 121), fits.Header({"OVERSAMP": 3}))
    assert_draws(as_psf(path), ELONGATED)


def test_a_file_of_optical_samples_is_summed_over_pixels(tmp_path):
    axis = (np.arange(120) - 59.5) / 4
    fits.writeto(path := tmp_path / "psf.fits", gaussian(0.7)(axis, axis[:, None]), fits.Header({"DET_SAMP": 4}))
    assert_draws(as_psf(path), gaussian(0.7), 0.03)


def test_photutils_models_are_taken_and_left_unchanged():
    model = CircularGaussianPRF(flux=5, x_0=3, y_0=4, fwhm=2.3548)
    assert_draws(as_psf(model), gaussian(1.0))
    assert (model.x_0, model.y_0) == (3, 4)
    assert_draws(as_psf(ImagePSF(oversampled(ELONGATED, 2, 81), oversampling=2)), ELONGATED)


def test_a_gridded_model_keeps_its_variation():
    corners = {(0, 0): 1.2, (300, 0): 1.6, (0, 200): 1.2, (300, 200): 1.6}
    images = np.array([oversampled(gaussian(sigma), 2, 41) for sigma in corners.values()])
    psf = as_psf(GriddedPSFModel(NDData(images, meta={"grid_xypos": list(corners), "oversampling": 2})))
    for (x, y), sigma in corners.items():
        assert abs(magnitude_error(psf, gaussian(sigma), x, y)) < 0.005


@pytest.mark.parametrize(
    ("psf", "oversampling", "cause"),
    [
        (np.ones(9), None, "two axes"),
        (np.zeros((9, 9)), None, "one star at its centre"),
        (stamp(ELONGATED) + 1, None, "sky subtracted"),
        (stamp(ELONGATED, 15, 15), None, "at its centre"),
        (stamp(ELONGATED), 2.5, "whole number"),
        ("missing.fits", None, "missing.fits cannot be read"),
        (Gaussian1D(), None, "x_0 and y_0"),
    ],
)
def test_what_is_no_psf_is_refused(psf, oversampling, cause):
    with pytest.raises(NovaError, match=cause):
        as_psf(psf, oversampling)


def test_a_part_of_a_frame_has_the_same_varying_psf_in_its_own_coordinates():
    plain = Psf.moffat(3)
    basis = plain.basis * np.random.default_rng(0).normal(size=(10, *plain.basis.shape[1:]))
    whole = Psf(basis, plain.oversampling, frame_shape=(900, 1400))
    part = whole.on_part((slice(600, 1000), slice(200, 700)), (900, 1400))
    for x, y in [(0.3, 0.2), (499, 20.6), (130.1, 299)]:
        assert part.image_at(x, y) == pytest.approx(whole.image_at(x + 200, y + 600), abs=1e-9)
