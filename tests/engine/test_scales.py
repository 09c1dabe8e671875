import numpy as np
import pytest
from astropy.modeling.models import Sersic2D
from scipy import ndimage, special
from skies import distances, light, positions, star_field

from nova_engine.detection import scales
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.simulation.artefacts import bleed

SHAPE = (640, 640)
FOREGROUND = Ellipses.of([60, 250, 400, 580], [70, 360, 300, 560], 1.5, 1.5)


def noisy(image):
    return image + np.random.default_rng(0).normal(size=image.shape)


def test_a_galaxy_hundreds_of_pixels_wide_is_one_ellipse_with_its_flux(detector):
    galaxy = Sersic2D(4, 70, 1, 320.4, 310.7, 0.4, 0.6)(*np.indices(SHAPE)[::-1])
    table = detector.catalog(noisy(galaxy + light(FOREGROUND, SHAPE, peak=30)))
    assert len(table) == len(FOREGROUND) + 1
    largest = table[np.argmax(table["A_IMAGE"])]
    assert (largest["X_IMAGE"] - 1, largest["Y_IMAGE"] - 1) == pytest.approx((320.4, 310.7), abs=2)
    assert (largest["ELONGATION"], largest["THETA_IMAGE"]) == pytest.approx((1 / 0.6, np.degrees(0.6)), rel=0.12)
    assert largest["FLUX_AUTO"] == pytest.approx(galaxy.sum(), rel=0.15)


def test_the_clumps_of_a_clumpy_galaxy_are_not_listed_but_bright_stars_in_front_of_it_are(detector):
    rng, (y, x) = np.random.default_rng(1), np.indices(SHAPE)
    clouds = ndimage.gaussian_filter(rng.normal(size=SHAPE), 4)
    disc = Sersic2D(30, 110, 1, 320, 320, 0.1)(x, y) * np.exp(0.2 * clouds / clouds.std())
    clumps = Ellipses.circles(rng.normal(320, 70, (60, 2)), 1.6)
    image = (
        disc * (1 + light(clumps, SHAPE, peak=1.5))
        + Sersic2D(500, 18, 1, 320, 320)(x, y)
        + light(FOREGROUND, SHAPE, peak=3000)
    )
    table = detector.catalog(noisy(image), photometry=None)
    found = positions(table)
    assert distances([*FOREGROUND.centres, (320, 320)], found).max() < 2
    assert len(found) < len(FOREGROUND) + 6
    assert table["A_IMAGE"].max() > 35  # The disc's, where the bulge's is 15.
    table = detector.with_clumps(True).catalog(noisy(image), photometry=None)
    clumps = table[table["PARENT"] == table["NUMBER"][table["A_IMAGE"].argmax()]]
    assert np.sum(clumps["SCORE"] > 0.8) > 20


@pytest.mark.parametrize("sigma", [4, 13])
def test_wide_seeing(detector, sigma):
    stars = Ellipses.of([100, 300, 520, 150, 480], [120, 330, 90, 520, 500], sigma, sigma)
    table = detector.catalog(star_field(stars, SHAPE, peak=3))
    assert len(table) == len(stars)
    assert distances(stars.centres, positions(table)).max() < 0.2 * sigma  # Three times the faintest's error.
    assert np.median(table["A_IMAGE"]) == pytest.approx(sigma, rel=0.1)


def test_a_saturated_bleeding_star_is_one_source(detector):
    y, x = np.indices((160, 160))
    pixels = noisy(1e5 / (1 + ((x - 80.3) ** 2 + (y - 79.6) ** 2) / 9) ** 3)
    bleed(pixels, full_well=3000)
    assert positions(detector.catalog(pixels)) == pytest.approx(np.array([[80.3, 79.6]]), abs=1)


@pytest.mark.parametrize("correlation", [0, 1.0])
def test_pure_noise_gives_next_to_nothing(detector, correlation):
    assert (
        len(detector.catalog(ndimage.gaussian_filter(noisy(np.zeros((1000, 1000))), correlation), photometry=None)) < 3
    )


def test_magnifying_resolves_more_of_a_confused_field(detector, monkeypatch):
    rng, stars = np.random.default_rng(0), np.zeros((400, 400))
    stars[tuple(places := rng.integers(0, 400, (2, 1000)))] = 3000 * (1 + rng.pareto(1, 1000))
    pixels = noisy(ndimage.gaussian_filter(stars, 3.6).reshape(100, 4, 100, 4).mean((1, 3)))

    def found():
        return (
            distances((places.T[:, ::-1] - 1.5) / 4, positions(detector.catalog(pixels, photometry=None))) < 0.5
        ).sum()

    magnified = found()
    monkeypatch.setattr(scales, "peak_density", lambda _: 0)
    monkeypatch.setattr(scales, "MAGNIFIED", 1)
    assert magnified > 1.2 * found()


@pytest.mark.parametrize("fwhm", [3.5, 5])
def test_a_very_bright_star_with_airy_rings_is_one_source(detector, fwhm):
    radius = np.hypot(*np.indices((160, 160)) - 80.2) * np.pi / fwhm
    pixels = 1e5 * (2 * special.j1(radius) / radius) ** 2 + np.random.default_rng(0).normal(size=radius.shape)
    assert positions(detector.catalog(pixels)) == pytest.approx(np.array([[80.2, 80.2]]), abs=0.3)


def test_bright_stars_hardly_wider_than_resampled_noise_are_not_taken_for_hot_pixels(detector):
    rng = np.random.default_rng(0)
    stars = np.stack(np.meshgrid(*[np.arange(20, 240, 24)] * 2), -1).reshape(-1, 2) + rng.uniform(-5, 5, (100, 2))
    sharp = light(Ellipses.circles(stars, 0.6), (256, 256), 300) + rng.normal(size=(256, 256))
    found = detector.catalog(ndimage.gaussian_filter(sharp, 1.05), photometry=None)
    assert distances(stars, positions(found[found["SCORE"] > 0.9])).max() < 0.5
