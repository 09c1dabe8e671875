"""Each kind of frame on which detection has failed, with its right answer."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, special
from skies import distances, light, positions

from nova_engine.detection import deblending, scales, search
from nova_engine.detection.evidence import Evidence
from nova_engine.detection.scoring import scores
from nova_engine.detection.trails import on_trails
from nova_engine.detection.unexplained import unexplained_light, unexplained_notices
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.matching import pair_up
from nova_engine.network.calibration import Calibration, Layer
from nova_engine.pretraining.calibrate import judged_detections, verdicts
from nova_engine.psf.table import Psf
from nova_engine.sources import Sources

SHAPE = (240, 240)


def grid(pitch, shake, seed=0):
    points = np.stack(np.meshgrid(*[np.arange(pitch / 2 + 4, 236 - pitch / 3, pitch)] * 2), -1).reshape(-1, 2)
    return points + np.random.default_rng(seed).uniform(-shake, shake, points.shape)


def rendered(points, flux, sigma, spread=((0, 0),)):
    """Gaussian stars, each shared evenly among the (x, y) offsets `spread`, and integrated over the pixels."""
    places = (np.asarray(points)[:, None] + spread).reshape(-1, 2)
    weights = np.broadcast_to(flux, len(points)).repeat(len(spread)) / len(spread)
    edges = np.linspace(-0.5, 239.5, 961)
    fine = np.histogram2d(places[:, 1], places[:, 0], [edges, edges], weights=weights)[0]
    return ndimage.gaussian_filter(fine, 4 * sigma, mode="constant").reshape(240, 4, 240, 4).sum((1, 3))


def line(length, angle):
    return np.outer(np.linspace(-0.5, 0.5, 3 * length) * length, [np.cos(angle), np.sin(angle)])


def noisy(image):
    return image + np.random.default_rng(1).normal(size=image.shape)


def errors(detector, pixels, points, radius):
    found = positions(detector.catalog(pixels, photometry=None, notify=lambda _: None))
    hits = np.sum(pair_up(Ellipses.circles(np.array(points, float), radius), found) >= 0)
    return len(points) - hits + len(found) - hits


def test_undersampled_crowded_stars_are_found_because_the_frame_is_magnified(detector):
    rng = np.random.default_rng(0)
    points = rng.uniform(3, 236, (1500, 2))
    pixels = noisy(rendered(points, 20 * (1 + rng.pareto(1.2, 1500)), 0.42))
    exposure = Exposure.of_pixels(pixels)
    assert scales.main_scale(detector.model, exposure) == 2
    assert "twice its scale" in search.notices(detector.model, exposure)[0]
    found = search.find_sources(detector.model, exposure)
    assert np.mean(distances(points, found.centres[found.score > 0.5]) < 0.7) > 0.9
    sure = [np.sum(search.propose(detector.model, exposure, 0.5, scale=scale).confidence > 0.5) for scale in (1, 2)]
    assert sure[1] > sure[0]


def test_ring_shaped_stars_are_one_source_each_and_the_frame_is_binned(detector):
    turn, points = np.linspace(0, 2 * np.pi, 60, endpoint=False), grid(55, 6)
    pixels = noisy(rendered(points, np.geomspace(300, 9000, len(points)), 1.3, 6 * np.c_[np.cos(turn), np.sin(turn)]))
    assert scales.main_scale(detector.model, Exposure.of_pixels(pixels)) < 1
    assert errors(detector, pixels, points, 2.5) == 0


@pytest.mark.parametrize(("length", "angle"), [(14, 1.1), (28, -0.5)])
def test_trailed_stars_are_one_source_each(detector, length, angle):
    points = grid(56, 5)
    pixels = noisy(rendered(points, np.geomspace(500, 15_000, len(points)), 1.4, line(length, angle)))
    assert errors(detector, pixels, points, 2.5) == 0


def test_the_fit_drops_the_second_image_of_doubled_stars(detector):
    points = grid(38, 6)
    pixels = noisy(rendered(points, np.geomspace(200, 9000, len(points)), 1.4, [(0, 0), (0, 0), (6, -5)]))
    assert errors(detector, pixels, points, 1.5) <= 2
    assert len(search.propose(detector.model, Exposure.of_pixels(pixels), 0.5)) > 1.8 * len(points)


@pytest.mark.parametrize("seed", [1, 6, 10])
def test_an_asteroid_is_one_source_and_a_flickering_satellite_is_none(detector, seed):
    stars, asteroids = grid(30, 3)[:21], np.array([[60.0, 140], [170, 150]])
    trails = rendered(asteroids[:1], 2000, 1.5, line(16, 0.4)) + rendered(asteroids[1:], 4000, 1.5, line(38, 2.6))
    flicker = 1 + 0.3 * np.sin(np.arange(240) / 2.3) * np.sin(np.arange(240) / 7)
    satellite = rendered([[120, 208]], 20_000, 1.5, line(225, -0.07)) * flicker
    image = rendered(stars, 700, 1.5) + trails + satellite + np.random.default_rng(seed).normal(size=(240, 240))
    assert errors(detector, image, [*stars, *asteroids], 2.5) == 0


def test_stars_and_a_diffuse_galaxy_among_few_photons(detector):
    stars = grid(45, 5)[:10]
    mean = 0.25 + rendered(stars, 130, 1.5) + light(Ellipses.of(120, 175, 12, 4, 0.5), SHAPE, peak=3)
    pixels = np.random.default_rng(0).poisson(mean) / 77
    assert errors(detector, pixels, [*stars, (120, 175)], 3) <= 1
    assert abs(np.mean(Exposure.of_pixels(pixels).snr_image[100:140, :60])) < 0.1


def test_a_dense_field_with_no_faint_stars_gets_no_false_ones(detector):
    points = grid(10, 1.5)
    assert errors(detector, noisy(rendered(points, 250, 1.5)), points, 1.5) < 0.02 * len(points)


def test_a_frame_clipped_at_zero(detector):
    points = grid(40, 6)
    assert errors(detector, noisy(rendered(points, 150, 1.5)).clip(0), points, 1.5) <= 1


@pytest.mark.parametrize("sky", [0, 100])
def test_a_frame_with_no_noise(detector, sky):
    points = grid(60, 6)
    assert errors(detector, sky + light(Ellipses.circles(points, 2.0), SHAPE, peak=500), points, 0.5) == 0


def test_one_narrow_star_on_a_small_stamp(detector):
    assert errors(detector, noisy(rendered([[25.1, 24.0]], 150, 0.55))[:50, :50], [(25.1, 24)], 0.5) == 0


def test_an_open_cluster_is_not_a_galaxy(detector):
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.normal(120, 22, (150, 2)), rng.uniform(0, 239, (60, 2))])
    table = detector.catalog(noisy(rendered(points, 150 * (1 + rng.pareto(1.5, 210)), 1.4)), photometry=None)
    assert table["A_IMAGE"].max() < 5


def test_the_residual_reveals_companions_that_the_network_misses(detector, monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.uniform(3, 236, (800, 2))
    pixels = noisy(rendered(points, 60 * (1 + rng.pareto(0.9, 800)).clip(max=300), 1.25))
    with_residual = errors(detector, pixels, points, 1)
    monkeypatch.setattr(deblending, "PEAK_SNR", np.inf)
    assert with_residual < 0.95 * errors(detector, pixels, points, 1)


@pytest.fixture
def half_blind(monkeypatch):
    """Make the network miss every source in the right half of the frame."""
    propose = search.propose
    monkeypatch.setattr(search, "propose", lambda *given: (found := propose(*given))[found.x < 120])


@pytest.mark.usefixtures("half_blind")
def test_stars_that_the_network_misses_are_reported(detector):
    found = search.find_sources(detector.model, Exposure.of_pixels(noisy(rendered(grid(40, 6), 140, 1.5))))
    missed, listed = unexplained_light(found, 0.5), np.sum(found.score >= 0.5)
    assert (len(missed), listed) == (10, 15)
    assert "not listed: 10" in unexplained_notices(len(missed), listed)[0]


@pytest.mark.usefixtures("half_blind")
def test_bright_stars_are_listed_unless_the_network_was_taught_to_ignore_them(detector):
    exposure = Exposure.of_pixels(noisy(rendered(grid(40, 6), 800, 1.5)))
    taught = replace(detector.model, calibration=detector.model.calibration.replace(defers_to_network=True))
    assert [np.sum(search.find_sources(model, exposure).score > 0.5) for model in (detector.model, taught)] == [25, 15]


def test_the_calibration_predicts_real_sources_better_than_the_network_does(detector):
    calibration = detector.model.calibration
    rows = [
        (calibration.probability(evidence), 1 / (1 + np.exp(-evidence["odds"])), verdicts(snr))
        for evidence, snr in judged_detections(detector.model, 25, seed=7)
        if len(snr)
    ]
    score, confidence, real = np.concatenate(rows, axis=1)
    assert np.nanmean((score - real) ** 2) < 0.9 * np.nanmean((confidence - real) ** 2)
    likely = (score > 0.6) & (score < 0.95)
    assert np.nanmean(real[likely]) == pytest.approx(score[likely & ~np.isnan(real)].mean(), abs=0.12)


def proposed(ellipses, confidence):
    return Sources.at(ellipses, confidence=confidence, id=np.arange(1, len(ellipses) + 1))


def test_a_galaxy_that_takes_over_a_surer_duplicate_takes_its_confidence_too():
    galaxy = Ellipses.of(120, 120, 5, 4)
    exposure = replace(Exposure.of_pixels(noisy(light(galaxy, SHAPE, 8))), given_psf=Psf.moffat(3))
    for confidence in ([0.2, 0.99], [0.99, 0.2]):
        found, evidence = deblending.deblend(exposure, proposed(Ellipses.of([118, 121], 120, 4.5, 4), confidence))
        assert evidence["duplicate"][:2].sum() == 1
        assert found.confidence[:2][evidence["duplicate"][:2] == 0] == pytest.approx([0.99])


@pytest.mark.parametrize(("slide", "moved"), [(0.5, 0.5), (3, 0)])
def test_a_star_follows_the_fit_unless_that_slides_away(slide, moved, monkeypatch):
    exposure = replace(Exposure.of_pixels(noisy(rendered([[120, 120]], 300, 1.5))), given_psf=Psf.moffat(3.4, 30))
    fit = deblending.fit_scene

    def sliding(*given, **options):
        scene = fit(*given, **options)
        return replace(scene, profiles=scene.profiles.shifted(slide, 0))

    monkeypatch.setattr(deblending, "fit_scene", sliding)
    monkeypatch.setattr(deblending, "PEAK_SNR", np.inf)
    found, _ = deblending.deblend(exposure, proposed(Ellipses.of(120, 120, 1.5, 1.5), 0.99))
    assert found.x[0] == pytest.approx(120 + moved, abs=0.15)


def test_a_bright_galaxy_nearby_is_no_trail():
    y, x = np.indices(SHAPE)
    small = Ellipses.of(150, 60, 6, 4, 2.2)
    image = 3000 / (1 + (np.hypot(x - 112, y - 115) / 4) ** 2) + light(small, SHAPE, 8)
    assert not on_trails(small, image).any()
    assert on_trails(small, rendered([[120, 101.2]], 25_000, 4, line(200, 2.2)) + light(small, SHAPE, 8)).all()


def test_a_source_that_only_the_fit_finds_is_less_sure_than_one_that_the_network_finds_too():
    found, evidence = proposed(Ellipses.of([20, 60], 20), [0.4, 0.999]), Evidence(2)
    evidence.record(slice(None), dict.fromkeys(["odds", "blend_odds"], special.logit(found.confidence)))
    certain = Calibration(inputs=("odds",), layers=(Layer(weights=((0,),), biases=(20,)),))
    assert scores(certain, found, evidence, np.zeros(SHAPE)) == pytest.approx([0.925, 0.999], abs=1e-3)
