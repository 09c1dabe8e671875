"""Artificial stars, and the parts of an exposure that keep its measurements."""

from dataclasses import replace

import numpy as np
import pytest
from star_fields import counted, draw, exposure_of, grid, moffat, ring

from nova_engine.evaluation.injection import Injection, inject, injection_places, unit_snr_flux

PIXELS = counted(draw(moffat(3.0), grid(4), 5e4))


def test_injected_stars_have_the_frames_own_shape():
    exposure = exposure_of(counted(draw(ring(6), grid(4), 3e5)))
    stars = inject(exposure, np.array([(64.3, 127.8)]), 1e5, np.random.default_rng(0))
    true = draw(ring(6), stars.points, 1e5)
    assert stars.exposure.pixels - exposure.pixels == pytest.approx(true, abs=0.05 * true.max())
    assert stars.exposure.psf is exposure.psf


def test_injected_stars_have_photon_noise_and_the_stated_snr():
    exposure, rng = exposure_of(PIXELS, GAIN=1.0), np.random.default_rng(0)
    stars = inject(exposure, injection_places(exposure, rng), 50 * unit_snr_flux(exposure), rng)
    model = exposure.psf.render(stars.points, stars.flux, PIXELS.shape)
    bright = model > 50
    assert ((stars.exposure.pixels - PIXELS - model)[bright] / np.sqrt(model[bright])).std() == pytest.approx(
        1, abs=0.1
    )
    assert np.sqrt((model**2).sum() / len(stars.flux)) / 20 == pytest.approx(50, rel=0.06)


def test_injected_stars_saturate_and_avoid_blank_areas():
    pixels = PIXELS.copy()
    pixels[:, :100] = np.nan
    exposure, rng = exposure_of(pixels, SATURATE=20000), np.random.default_rng(0)
    stars = inject(exposure, injection_places(exposure, rng), 1e6, rng)
    assert stars.points[:, 0].min() > 99
    assert np.nanmax(stars.exposure.pixels) == 20000
    assert stars.exposure.saturated.sum() > len(stars.flux)


def test_a_detection_that_was_there_before_recovers_no_star():
    stars = Injection(exposure_of(PIXELS), np.array([(10.0, 10), (30, 30), (50, 50)]), np.ones(3))
    before, after = np.array([(31.0, 30)]), np.array([(10.2, 10), (30.9, 30)])
    assert stars.recovered(before, after, 1.5).tolist() == [True, False, False]


def test_a_cutout_keeps_what_was_measured_on_the_whole():
    whole = exposure_of(PIXELS, GAIN=1.0, SATURATE=3000)
    whole = replace(whole, frame=whole.frame.with_flags(bad=PIXELS < 350))
    part = whole.cutout(span := (slice(20, 70), slice(80, 160)))
    np.testing.assert_array_equal(part.pixels, whole.pixels[span])
    np.testing.assert_array_equal(part.saturated, whole.saturated[span])
    assert (part.gain, part.saturation, part.psf.fwhm) == (1.0, 3000, whole.psf.fwhm)
