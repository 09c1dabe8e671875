import numpy as np
import pytest
from series import draw, shifted_wcs, star_list, turned
from skies import tangent_wcs

from nova_engine.errors import NovaError
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.io.files import as_frames
from nova_engine.multi_image.registration import onto_stars, register
from nova_engine.multi_image.star_field import StarField

SIDE = 200
POINTS, FLUX = star_list(40, SIDE)


def field(points, wcs=None, flux=FLUX, hot=(), **options):
    pixels = draw(points, flux, SIDE, **options)
    for x, y in hot:
        pixels[y, x] += 2e5
    return StarField.of(Exposure(next(as_frames(pixels, wcs=wcs))))


@pytest.fixture(scope="module")
def reference():
    return field(POINTS, tangent_wcs())


@pytest.mark.parametrize(
    ("degrees", "scale", "mirror"), [(0, 1, False), (180, 1, False), (1.5, 1, False), (57, 0.8, False), (20, 1.2, True)]
)
def test_a_pattern_gives_shift_rotation_scale_flip_and_mirror(reference, degrees, scale, mirror):
    moved = turned(POINTS, degrees, SIDE, scale, mirror) + np.array([7.3, -11.6])
    transform = register(reference, field(moved, fwhm=3.8, seed=1))
    assert abs(transform(POINTS) - moved).max() < 0.1
    assert abs(transform.inverse(moved) - POINTS).max() < 0.1
    galaxy = transform.ellipses(Ellipses.of(100, 100, 4, 2, 0.3))
    assert (galaxy.a[0], galaxy.b[0], transform.scale) == pytest.approx((4 * scale, 2 * scale, scale), rel=0.01)
    assert np.sin(galaxy.theta[0] - np.radians(degrees) - (-0.3 if mirror else 0.3)) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("error", [(0.4, -0.3), (9.0, 14.0)])
def test_a_wcs_is_refined_on_the_stars(reference, error):
    moved = POINTS + np.array([20, 5])
    transform = register(reference, field(moved, shifted_wcs(np.add([20, 5], error)), seed=1))
    assert transform.through_sky
    assert abs(transform(POINTS) - moved).max() < 0.06


def test_the_stars_overrule_a_wcs_that_was_not_updated_after_a_flip(reference):
    moved = turned(POINTS, 180, SIDE)
    assert abs(register(reference, field(moved, tangent_wcs(), seed=1))(POINTS) - moved).max() < 0.06


def test_a_wcs_serves_where_no_star_shows(reference):
    transform = register(reference, field(POINTS, shifted_wcs([3, 4]), flux=0 * FLUX))
    assert transform.matched == 0
    assert transform(POINTS) == pytest.approx(POINTS + np.array([3, 4]))


def test_distortion_is_followed():
    points, flux = star_list(90, SIDE, spacing=10)
    bent = points + 1.2 * ((points - 100) / 100) ** 2
    assert abs(register(field(points, flux=flux), field(bent, flux=flux, seed=1))(points) - bent).max() < 0.12


def test_hot_pixels_do_not_hide_a_shift():
    hot = np.random.default_rng(0).integers(5, SIDE - 5, (120, 2))
    few, moved = POINTS[:6], POINTS[:6] + np.array([5.2, 3.1])
    first, second = field(few, flux=FLUX[:6], hot=hot), field(moved, flux=FLUX[:6], hot=hot, seed=1)
    assert np.median(abs(register(first, second)(few) - moved)) < 0.2


def test_another_sky_is_refused():
    one, other = (field(star_list(15, SIDE, seed)[0], flux=FLUX[:15]) for seed in (1, 2))
    with pytest.raises(NovaError, match=r"b\.fits cannot be placed: it has no WCS, and the pattern of its stars"):
        register(one, other, "b.fits")


def test_a_wcs_of_another_place_is_refused(reference):
    with pytest.raises(NovaError, match="another part of the sky"):
        register(reference, field(POINTS, tangent_wcs(centre=(10, -40))))


def test_a_list_of_stars_is_moved_onto_them_and_a_list_of_blank_places_is_not(reference):
    assert abs(onto_stars(POINTS + np.array([0.7, -1.9]), reference) - POINTS).max() < 0.06
    for blank in (POINTS + 9.0, np.random.default_rng(0).uniform(0, SIDE, (3000, 2))):
        assert (onto_stars(blank, reference) == blank).all()
