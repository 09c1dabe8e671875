import operator

import array_api_strict as strict
import numpy as np
import pytest
import sep
import torch
from skies import light

from nova_engine.background.arrays import Arrays
from nova_engine.background.sky import measure_sky, snr_image_of
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.network.hardware import torch_arrays

# Like a GPU, this device refuses to mix with numpy's arrays.
ELSEWHERE = Arrays(
    strict,
    lambda array: strict.asarray(array, device=strict.Device("device1")),
    lambda array: np.from_dlpack(array.to_device(strict.Device("CPU_DEVICE"))),
    operator.matmul,
    10_000,
)


def noise(side):
    return np.random.default_rng(1).normal(size=(side, side))


def stars(count, side):
    return light(Ellipses.circles(np.random.default_rng(0).uniform(0, side, (count, 2)), 1.2), (side, side), peak=60)


@pytest.mark.parametrize("value", [0, 7, 1e20, np.nan])
def test_a_featureless_frame_has_no_significance(value):
    assert not np.nan_to_num(snr_image_of(np.full((40, 40), value, "f4"))).any()


@pytest.mark.parametrize(("unit", "pedestal"), [(1, 0), (1e-20, 0), (1e20, 0), (1, 1e9)])
def test_significance_is_free_of_units(unit, pedestal):
    sigmas = noise(256)
    found = snr_image_of((sigmas + np.linspace(0, 3, 256)) * unit + pedestal)
    assert np.std(found - sigmas) < 0.25
    assert found.std() == pytest.approx(1, abs=0.05)


def test_padding_is_blank_but_zero_counts_are_not():
    padded = 50 + noise(128)
    padded[:, :30] = 0
    assert np.array_equal(np.isnan(snr_image_of(padded)), padded == 0)
    assert np.isfinite(snr_image_of(np.random.default_rng(0).poisson(0.02, (128, 128)).astype("f4"))).all()


def test_the_noise_holds_among_crowded_stars():
    sky = measure_sky(stars(200, 128) + noise(128))
    assert sky.typical_noise == pytest.approx(1, rel=0.12)


def test_the_level_is_sextractors():
    y, x = np.indices((320, 320))
    pixels = 100 + stars(300, 320) + noise(320) + np.sin(x / 90) + y / 100
    sky = measure_sky(pixels)
    level = pixels - sky.snr_image * sky.scaled_noise(np.s_[:, :]) * sky.unit
    assert abs(level - sep.Background(pixels).back()).mean() < 0.02


@pytest.mark.parametrize("arrays", [ELSEWHERE, torch_arrays(torch.device("cpu"))], ids=["strict", "torch"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_sky_is_the_same_on_a_device(arrays, dtype):
    pixels = (100 + stars(50, 230) + noise(230))[:201].astype(dtype)
    pixels[:20], pixels[100:170, :80], pixels[50, 50] = 0, np.nan, np.inf
    found = arrays.download(measure_sky(pixels, arrays).snr_image)
    assert found == pytest.approx(snr_image_of(pixels), abs=1e-3, nan_ok=True)


def test_the_noise_between_two_cells_is_their_geometric_mean():
    pixels = np.random.default_rng(0).normal(size=(256, 512)) * np.where(np.arange(512) < 320, 1, 9)
    sky = measure_sky(pixels)
    noise = sky.scaled_noise((slice(None), slice(319, 321))) * sky.unit
    assert noise.mean() == pytest.approx(3, rel=0.1)
    assert sky.snr_image[:, 319].std() == pytest.approx(1 / 3, rel=0.2)
