import tracemalloc

import numpy as np
import pytest
import torch
from skies import SHAPE, STARS, light, star_field

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.sources import Sources
from nova_engine.sparse_generation.clicks import MaskedClicks
from nova_engine.sparse_generation.fitting import fit_parameters, size_loss
from nova_engine.sparse_generation.generate import ellipses_at
from nova_engine.sparse_generation.staircase import DEFAULTS, merge_proposals, staircase

EMPTY = np.zeros(SHAPE)


def ellipses_from_clicks(clicks, proposals, *image):
    return MaskedClicks.of(clicks, Sources.at(proposals, confidence=1), *image).ellipses()


def test_the_staircase_has_the_papers_steps():
    assert staircase(torch.tensor([0, 0.5, 0.75, 0.9, 1.1]), 0.3).tolist() == pytest.approx([1, 0.8, 0.8, 0.3, 0])


@pytest.mark.parametrize("theta", [0, 0.6, -1.2])
def test_a_lone_proposal_comes_back(theta):
    proposal = Sources.at(Ellipses.of(20.3, 10.1, 4, 2, theta), confidence=0.7)
    assert merge_proposals(proposal, np.array([0])).columns == pytest.approx(proposal.columns, abs=0.05, rel=0.03)


def test_trimming_discounts_an_oversized_proposal():
    proposals = Sources.at(Ellipses.of([20] * 9, 10, [2] * 8 + [4], [2] * 8 + [4]), confidence=[0.9] * 8 + [0.15])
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
    found = ellipses_from_clicks(np.array([[61.0, 50], [150, 100]]), Ellipses.empty(), light(source))
    assert found[:1].columns == pytest.approx(source.columns, abs=0.05)
    assert found[1:].columns[:4, 0] == pytest.approx([150, 100, 15**0.5, 15**0.5], abs=0.05)


def test_rough_clicks_become_the_stars_ellipses(detector):
    clicks = STARS.centres + np.random.default_rng(0).normal(0, 0.7, (len(STARS), 2))
    found = ellipses_at(detector.model, Exposure.of_pixels(star_field(STARS)), clicks)
    assert found.centres == pytest.approx(STARS.centres, abs=0.2)
    assert found.size == pytest.approx(STARS.size, rel=0.1)


def test_errors_of_either_sign_count_in_equation_8():
    assert size_loss(Ellipses.of([0, 9], 0, [2.4, 1.6], 1), Ellipses.of([0, 9], 0, 2, 1)) == pytest.approx(np.tanh(0.1))


def test_fitting_corrects_proposals_that_are_too_large_and_a_fallback_that_is_too_small():
    known = Ellipses.of(20.0 * np.arange(16), 10, [3] * 12 + [5] * 4, [2] * 12 + [5] * 4, 0.4)
    masked = MaskedClicks.of(known.centres, Sources.at(known[:12].grown(1.2), confidence=1))
    fitted = fit_parameters(masked, known)
    assert size_loss(masked.ellipses(fitted), known) < 0.3 * size_loss(masked.ellipses(), known)
    assert fit_parameters(MaskedClicks.of(known.centres[:3], masked.proposals), known[:3]) == DEFAULTS


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_gives_the_same_ellipses():
    masked = MaskedClicks.of(STARS.centres, STARS)
    assert masked.ellipses(device="cuda").size == pytest.approx(masked.ellipses().size, rel=0.02)


def test_the_memory_for_measuring_clicks_does_not_grow_with_their_number():
    galaxy, peaks = light(Ellipses.of(110, 80, 9, 9)).astype("f4"), []
    for count in (60, 240):
        tracemalloc.start()
        MaskedClicks.of(np.tile([110.0, 80.0], (count, 1)), Sources.empty(), galaxy)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
