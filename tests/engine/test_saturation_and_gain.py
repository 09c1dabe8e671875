"""The saturation level and the gain of an exposure, from its header and from its pixels."""

import numpy as np
import pytest
from scipy import ndimage
from star_fields import copies, counted, draw, exposure_of, gaussian, grid, moffat, ring, smoothed, trail

from nova_engine.exposure import Exposure

POINTS = grid(5)
SEEING = moffat(3.5)
LIGHT = draw(SEEING, POINTS, [2e6] * 5 + list(np.geomspace(1e4, 2e5, 20)))
"""The first five stars peak near 100,000, and the others under 11,000."""
DISC = copies(gaussian(1.2), [(x, y) for x in range(-6, 7, 2) for y in range(-6, 7, 2) if x**2 + y**2 < 42])


def flat_field():
    ripples = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=LIGHT.shape), 30)
    return 1 + 0.02 * ripples / ripples.std() + np.random.default_rng(2).normal(0, 0.005, LIGHT.shape)


@pytest.mark.parametrize(
    "pixels",
    [
        pytest.param(lambda: counted(LIGHT).clip(max=65535), id="the converter's limit"),
        pytest.param(lambda: counted(LIGHT).clip(max=31234) * 0.37 - 500, id="clipped and then scaled"),
        pytest.param(lambda: counted(LIGHT * flat_field()).clip(max=40000) / flat_field(), id="flat-fielded"),
        pytest.param(lambda: counted(20000 * np.tanh(LIGHT / 20000)), id="a plate"),
        pytest.param(lambda: np.rint(counted(LIGHT) / 60).clip(max=255), id="8 bits"),
    ],
)
def test_saturated_stars_alone_are_found_without_a_card(pixels):
    x, y = np.rint(POINTS).astype(int).T
    assert exposure_of(pixels()).saturated[y, x].tolist() == [True] * 5 + [False] * 20


@pytest.mark.parametrize(
    "pixels",
    [
        pytest.param(lambda: counted(LIGHT), id="bright stars"),
        pytest.param(lambda: counted(LIGHT / 5000, 0.2), id="low counts"),
        pytest.param(lambda: counted(draw(gaussian(1.5), grid(25, shake=1), 600, radius=6), 2), id="equal stars"),
        pytest.param(lambda: draw(gaussian(2.0), grid(4, shake=0) + 0.5, 1e4), id="identical stars without noise"),
        pytest.param(lambda: counted(draw(DISC, grid(4), np.geomspace(5e4, 3e6, 16))), id="defocused discs"),
        pytest.param(lambda: counted(draw(ring(7), grid(4), np.geomspace(5e4, 3e6, 16))), id="rings"),
        pytest.param(lambda: counted(LIGHT / 50 + draw(trail(20), [(52, 100), (150, 205)], 1e6)), id="asteroids"),
        pytest.param(lambda: np.full((30, 30), 255.0), id="constant"),
    ],
)
def test_nothing_else_passes_for_saturation(pixels):
    exposure = exposure_of(pixels())
    assert exposure.saturation is None
    assert exposure.saturated is None


def test_a_saturation_card_is_used_unless_the_pixels_deny_it():
    pixels = counted(LIGHT).clip(max=50000)
    for card, level, reason in ((30000, 30000, ""), (65535, 50000, "never reached"), (1, 50000, "below the sky")):
        exposure = exposure_of(pixels, SATURATE=card)
        assert exposure.saturation == level
        assert [reason in notice for notice in exposure.notices] == [True] * bool(reason)
    assert exposure_of(counted(LIGHT), SATLEVEL=1e6).saturation == 1e6
    assert Exposure(exposure.frame, given_saturation=20000).saturation == 20000


@pytest.mark.parametrize(
    ("pixels", "cards", "gain"),
    [
        pytest.param(lambda: counted(LIGHT) / 2.5 + 1000, {"GAIN": 2.5}, 2.5, id="with a bias"),
        pytest.param(lambda: counted(LIGHT, 1e4) - 1e4, {"GAIN": 1}, 1, id="sky subtracted"),
        pytest.param(lambda: counted(LIGHT / 1000, 0.005), {"GAIN": 1}, 1, id="photon counts"),
        pytest.param(lambda: smoothed(counted(LIGHT)), {"GAIN": 1}, 1, id="resampled"),
        pytest.param(lambda: counted(draw(moffat(1.2), POINTS, 3e5)), {"GAIN": 1}, 1, id="undersampled"),
        pytest.param(lambda: counted(LIGHT), {"EGAIN": 1.0, "GAIN": 120}, 1, id="both cards"),
        pytest.param(lambda: counted(LIGHT), {"GAIN": 2.5, "BUNIT": "electron"}, 1, id="electrons"),
        pytest.param(lambda: counted(LIGHT), {"GAIN": 2.5, "BUNIT": "MJy/sr"}, None, id="calibrated"),
        pytest.param(lambda: counted(LIGHT), {"GAIN": "high"}, None, id="text"),
    ],
)
def test_a_gain_that_the_noise_allows_is_used_without_a_word(pixels, cards, gain):
    exposure = exposure_of(pixels(), **cards)
    assert exposure.gain == gain
    assert not exposure.notices


@pytest.mark.parametrize(
    ("pixels", "gain", "reason"),
    [
        pytest.param(lambda: counted(LIGHT) / 65535, 1.0, "noise would be only", id="scaled"),
        pytest.param(lambda: counted(LIGHT), 120, "cannot have a noise", id="a dial"),
        pytest.param(lambda: counted(LIGHT, 10) + 2000, 120, "far more photon noise", id="a dial, and a bias"),
        pytest.param(lambda: counted(25 * LIGHT, 1e4) / 25, 1.0, "far less photon noise", id="a mean of 25 frames"),
    ],
)
def test_a_gain_that_the_noise_denies_is_set_aside(pixels, gain, reason):
    exposure = exposure_of(pixels(), GAIN=gain)
    [notice] = exposure.notices
    assert exposure.gain is None
    assert reason in notice
    assert Exposure(exposure.frame, given_gain=gain).gain == gain
