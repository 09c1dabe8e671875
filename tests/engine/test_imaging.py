import numpy as np
import pytest
from skies import STARS, distances, light, star_field

from nova_engine.detection.candidates import find_candidates
from nova_engine.display.quadrants import FOUR_QUADRANTS, Quadrant
from nova_engine.display.zscale import zscale
from nova_engine.geometry.ellipses import Ellipses


def noise(side):
    return np.random.default_rng(1).normal(size=(side, side))


def test_quadrants_cover_an_odd_frame_once_with_y_upwards():
    cover = np.zeros((5, 7))
    for quadrant in FOUR_QUADRANTS:
        cover[quadrant.slices(cover.shape)] += 1
    assert (cover == 1).all()
    assert Quadrant.UPPER_LEFT.holds(np.array([[0, 4], [2.6, 4], [0, 0]]), cover.shape).tolist() == [True, False, False]


def test_zscale_divides_the_slope_by_a_contrast_of_a_quarter():
    pixels = np.random.default_rng(0).uniform(size=(40, 40))
    pixels[0, 0], pixels[-1, -1] = -100, 100
    assert zscale(pixels) == pytest.approx((-1.5, 2.5), abs=0.1)


def test_zscale_is_not_fooled_by_a_bad_first_column_or_by_padding():
    pixels = 100 + noise(1000)
    pixels[:, 0], pixels[:400, 1:], pixels[-50:] = 9000, 0, np.nan
    low, high = zscale(pixels)
    assert 90 < low < 99 < 101 < high < 110


@pytest.mark.parametrize("value", [0, 7, 1e20, np.nan])
def test_a_featureless_frame_has_limits(value):
    low, high = zscale(np.full((40, 40), value, "f4"))
    assert low < high


def test_candidates_are_the_stars_despite_infinities():
    pixels = star_field(STARS)
    pixels[5, 100:110] = np.inf
    found = find_candidates(pixels)
    assert len(found) == len(STARS)
    assert distances(STARS.centres, found.centres).max() < 0.2


def test_amplifier_steps_give_no_candidates():
    pixels = noise(400)
    pixels[200:] += 30
    pixels[:, 200:] += 12
    assert len(find_candidates(pixels)) == 0


def test_a_source_on_a_tile_boundary_is_one_candidate():
    star = Ellipses.of(1023.5, 40, 2, 2)
    assert len(find_candidates(light(star, (80, 1100)) + noise(1100)[:80])) == 1
