"""Photometry on a few photons to a pixel that have been divided by a flat field, as in GALEX's images."""

import numpy as np
import pytest

import nova_engine as nova


def test_a_flat_field_changes_neither_the_sky_nor_the_errors_of_sparse_counts():
    y, x = np.indices((128, 128))
    stars = sum(20 * np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / 6) for cx in (25, 64, 103) for cy in (35, 93))
    photons = np.random.default_rng(0).poisson(0.37 + stars).astype(float)
    detector = nova.Detector()
    plain, flattened = detector.catalog(photons), detector.catalog(photons / (1 + 1e-4 * (x + y - 128)))
    assert np.median(flattened["BACKGROUND"]) == pytest.approx(0.37, rel=0.1)
    for name in ("FLUX_FIT", "FLUX_AUTO", "FLUXERR_AUTO"):
        assert np.median(flattened[name]) == pytest.approx(np.median(plain[name]), rel=0.1)


def test_rounding_on_a_frame_without_noise_is_not_taken_for_counts():
    y, x = np.indices((96, 96))
    star = 5000 / (2 * np.pi * 1.6**2) * np.exp(-((x - 40) ** 2 + (y - 40) ** 2) / (2 * 1.6**2))
    assert nova.Detector().catalog(1 + star)["FLUX_FIT"].tolist() == pytest.approx([5000], rel=0.01)
