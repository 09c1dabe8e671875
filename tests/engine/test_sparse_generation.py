import numpy as np
import pytest
from skies import SHAPE, STARS, light, star_field

from nova_engine.geometry.ellipses import Ellipses
from nova_engine.imaging.sky import significance
from nova_engine.sparse_generation.clicks import ellipses_from_clicks
from nova_engine.sparse_generation.staircase import OUTER_STEP, merge_proposals, staircase

EMPTY = np.zeros(SHAPE)


def test_the_staircase_has_the_papers_steps():
    assert staircase(np.array([0, 0.5, 0.75, 0.9, 1.1])).tolist() == [1, 0.8, 0.8, OUTER_STEP, 0]


@pytest.mark.parametrize("theta", [0, 0.6, -1.2])
def test_a_lone_proposal_comes_back(theta):
    proposal = Ellipses.of(20.3, 10.1, 4, 2, theta, 0.7)
    assert merge_proposals(proposal, np.array([0])).columns == pytest.approx(proposal.columns, abs=0.08)


def test_trimming_discounts_an_oversized_proposal():
    proposals = Ellipses.of([20] * 9, 10, [2] * 8 + [4], [2] * 8 + [4], score=[0.9] * 8 + [0.15])
    assert merge_proposals(proposals, np.zeros(9, int)).size == pytest.approx(2, rel=0.08)


def test_touching_sources_get_one_ellipse_each():
    proposals = Ellipses.of([20, 20.1, 22.5, 22.6], 10, [1, 1, 2, 2], [1, 1, 2, 2])
    found = ellipses_from_clicks(np.array([[22.2, 10.4], [20.4, 9.7]]), proposals, EMPTY)
    assert found.x == pytest.approx([22.55, 20.05], abs=0.05)
    assert found.size == pytest.approx([2, 1], rel=0.05)


def test_an_unclicked_neighbour_is_masked_out():
    found = ellipses_from_clicks(np.array([[20.6, 10]]), Ellipses.of([20, 22.3], 10, 1.2, 1.2), EMPTY)
    assert (found.x[0], found.a[0]) == pytest.approx((20, 1.2), abs=0.06)


def test_a_click_with_no_proposal_is_measured_or_takes_the_average_size():
    source = Ellipses.of(60.4, 50.2, 5, 3, 0.4)
    found = ellipses_from_clicks(np.array([[61.0, 50], [150, 100]]), Ellipses.of(), light(source))
    assert found[:1].columns[:5] == pytest.approx(source.columns[:5], abs=0.05)
    assert found[1:].columns[:4, 0] == pytest.approx([150, 100, 15**0.5, 15**0.5], abs=0.05)


def test_rough_clicks_become_the_stars_ellipses(detector):
    clicks = STARS.centres + np.random.default_rng(0).normal(0, 0.7, (len(STARS), 2))
    found = detector.ellipses_at(significance(star_field(STARS)), clicks)
    assert found.centres == pytest.approx(STARS.centres, abs=0.2)
    assert found.size == pytest.approx(STARS.size, rel=0.1)
