import numpy as np
import pytest
from scipy.spatial import KDTree

from nova_engine.geometry.moments import adaptive_moments, matched_snr
from nova_engine.simulation.artefacts import bleed
from nova_engine.simulation.field import simulate_field
from nova_engine.simulation.psf import random_psf
from nova_engine.simulation.recipe import Recipe
from nova_engine.simulation.scene import random_scene


def test_the_seed_fixes_the_field():
    first, again, other = (simulate_field(np.random.default_rng(seed), 64).pixels for seed in (3, 3, 4))
    assert np.array_equal(first, again, equal_nan=True)
    assert not np.array_equal(first, other, equal_nan=True)


@pytest.mark.parametrize("galaxy_share", [0, 1])
def test_the_truth_is_what_the_pixels_show(galaxy_share):
    rng, ratios, offsets = np.random.default_rng(0), [], []
    for _ in range(40):
        recipe = Recipe(fwhm=3, crowding=0.002, galaxy_share=galaxy_share)
        scene = random_scene(rng, 256, random_psf(rng, recipe), recipe)
        apart = KDTree(scene.sources.centres).query(scene.sources.centres, [2])[0][:, 0] > 25
        chosen = apart & scene.sources.on_frame((256, 256), -20) & (scene.snr > 30)
        true = scene.sources[chosen]
        seen = adaptive_moments(scene.light, true)
        ratios += list(np.c_[seen.a / true.a, seen.b / true.b, matched_snr(scene.light, true) / scene.snr[chosen]])
        offsets += list(np.c_[seen.centres - true.centres, np.sin(seen.theta - true.theta)])
    assert np.median(ratios, axis=0) == pytest.approx([1, 1, 1], abs=0.04)
    assert np.median(np.abs(offsets), axis=0) == pytest.approx([0, 0, 0], abs=0.03)


def test_bleeding_keeps_the_charge_in_its_column():
    pixels = np.zeros((21, 3))
    pixels[10, 1] = 65
    bleed(pixels, full_well=10)
    assert pixels[6:15, 1].tolist() == [0, 7.5, 10, 10, 10, 10, 10, 7.5, 0]
    assert pixels.sum() == 65
