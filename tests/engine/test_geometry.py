import numpy as np
import pytest
from skies import light

from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.footprints import covered, footprints
from nova_engine.geometry.matching import pair_up, strongest
from nova_engine.geometry.moments import adaptive_moments, matched_snr
from nova_engine.geometry.tiles import tiles
from nova_engine.geometry.windows import Window

TILTED = Ellipses.of(40.3, 30.6, 4.0, 2.0, 0.5)


def test_axes_are_ordered_and_angles_wrapped():
    ellipses = Ellipses.of([0, 0], 0, a=[1, 3], b=[2, 1], theta=[0, np.pi / 2])
    assert ellipses.a.tolist() == [2, 3]
    assert ellipses.theta == pytest.approx([-np.pi / 2] * 2)


def test_theta_turns_from_x_towards_y():
    assert Ellipses.of(0, 0, 2**0.5, 1, np.pi / 4).outlines(4)[0, 0] == pytest.approx([1, 1])
    assert Ellipses.from_moments(0, 0, np.array([2.0, 2.0, 1.0])).theta == pytest.approx(np.pi / 4)


def test_footprint_has_the_area_of_the_ellipse_and_stops_at_the_edge():
    assert covered(TILTED.grown(5), (80, 90)).sum() == pytest.approx(np.pi * 20 * 10, rel=0.01)
    assert covered(Ellipses.of([-0.5, 500], -0.5, 20, 20), (80, 90)).sum() == pytest.approx(np.pi * 100, rel=0.02)


def test_a_shared_pixel_goes_to_the_nearer_ellipse():
    own = footprints(Ellipses.of([10, 15], 10, 4, 4), (20, 30)).exclusive()
    assert np.array_equal(own.row, own.x > 12.5)


def test_adaptive_moments_recover_a_gaussian():
    found = adaptive_moments(light(TILTED), Ellipses.of(41, 30, 2.5, 2.5))
    assert found.columns == pytest.approx(TILTED.columns, abs=0.01)


def test_matched_snr_of_a_gaussian():
    assert matched_snr(light(TILTED, peak=2), TILTED) == pytest.approx(2 * np.sqrt(np.pi * 4 * 2), rel=0.01)


@pytest.mark.parametrize("turn", range(8))
def test_a_window_moves_pixels_and_ellipses_alike(turn):
    window = Window(left=-5, bottom=7, side=64, turn=turn)
    expected = light(window.ellipses(TILTED), (64, 64))
    assert np.nan_to_num(window.pixels(light(TILTED))) == pytest.approx(expected, abs=1e-4)


def test_each_place_belongs_to_one_tile():
    points = Ellipses.of([0, 31.49, 31.5, 69.4], [0, 31.5, 10, 39])
    owned = [tile.own(points.shifted(-max(tile.x - 8, 0), -max(tile.y - 8, 0))) for tile in tiles((40, 70), 32, 8)]
    assert sorted(Ellipses.join(owned).x) == pytest.approx(points.x)


def test_pairing_is_one_to_one_and_closest_first():
    ellipses = Ellipses.of([0, 10], 0, 3, 3)
    assert pair_up(ellipses, np.array([[2, 0], [1, 0], [9, 0], [50, 0]])).tolist() == [-1, 0, 1, -1]


def test_the_weaker_of_two_coincident_ellipses_goes():
    assert strongest(Ellipses.of([0, 0.5, 5], 0), np.array([1, 2, 0])).tolist() == [False, True, True]
