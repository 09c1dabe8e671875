import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.spatial import KDTree
from skies import STARS, distances, light, positions, star_field
from torch.nn.functional import leaky_relu, pixel_unshuffle

from nova_engine import Detector, NovaError
from nova_engine.detection import blocks, search
from nova_engine.detection.refinement import refine
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.network import base, inference
from nova_engine.network.architecture import Architecture
from nova_engine.network.calibration import Calibration
from nova_engine.network.encoding import decode, encode
from nova_engine.network.frozen import FrozenNetwork, build_network
from nova_engine.network.hardware import torch_arrays
from nova_engine.network.model import Model
from nova_engine.network.model_file import load_model, save_model
from nova_engine.network.model_paths import bundled_model
from nova_engine.network.slem import ALPHA, Slem, enhance
from nova_engine.simulation.field import simulate_field
from nova_engine.simulation.presets import PRESETS
from nova_engine.sources import Sources


@pytest.mark.parametrize("value", [0.5, -0.5, 3.0])
def test_slem_enhancement_follows_equation_2(value):
    enhanced = value * (1 - np.exp(-ALPHA * abs(value) / (1 + abs(value))))
    expected = enhanced * (1 + np.tanh(-2 * enhanced))
    assert enhance(torch.full((1, 1, 16, 16), value))[0, 0, 8, 8].item() == pytest.approx(expected, abs=1e-5)


def test_slem_attention_follows_equation_4():
    slem, features = Slem(1, 3, stride=1, enhances=True), torch.tensor([1.0, -2, 4]).view(1, 3, 1, 1)
    of_mean, of_maximum = slem.attention.weight.view(3, 3, 2)[1, 1]
    expected = features * torch.sigmoid(1 * of_mean + 4 * of_maximum)
    assert torch.allclose(slem.attend(features), expected)


def test_slem_follows_equations_3_and_5():
    slem, planes = Slem(2, 3, stride=2, enhances=True), list(torch.randn(2, 1, 1, 16, 16))
    separated = leaky_relu(slem.pointwise(leaky_relu(slem.depthwise(enhance(planes[0])))))
    joined = torch.cat([pixel_unshuffle(torch.cat(planes, 1), 2), slem.attend(separated)], 1)
    assert torch.allclose(slem(planes), slem.fuse(joined), atol=1e-5)


def test_decoding_inverts_encoding():
    sources = Ellipses.of([10.4, 20.1], [5.2, 7.9], [3, 1.5], [1, 1.2], [-1.2, 0.7])
    x, y = np.array([11, 20]), np.array([4, 8])
    assert decode(encode(sources, x, y), x, y).columns == pytest.approx(sources.columns)


def test_bundled_model_finds_and_measures_sources(detector):
    galaxy = Ellipses.of(110.4, 75.3, 5.0, 2.5, np.radians(30))
    sources = Ellipses.join([STARS, galaxy])
    table = detector.catalog(star_field(sources))
    assert len(table) == len(sources)
    assert distances(sources.centres, positions(table)).max() < 0.3
    largest = table[np.argmax(table["A_IMAGE"])]
    assert (largest["A_IMAGE"], largest["B_IMAGE"]) == pytest.approx((5, 2.5), rel=0.15)
    assert largest["THETA_IMAGE"] == pytest.approx(30, abs=5)
    assert np.median(table["A_IMAGE"]) == pytest.approx(1.6, rel=0.08)


def test_bundled_model_passes_over_hot_pixels_and_blank_borders(detector):
    pixels = star_field(STARS)
    pixels[70:100:7, 20:200:25] += 400
    pixels[:10], pixels[:, -12:] = np.nan, 0
    assert len(detector.catalog(pixels)) == len(STARS)


def test_tiles_leave_no_seams(detector, monkeypatch):
    rng = np.random.default_rng(0)
    pixels = star_field(Ellipses.circles(rng.uniform(0, 400, (150, 2)), 1.5), (400, 400), peak=8)
    whole = detector.catalog(pixels)
    monkeypatch.setattr(inference, "TILE", 128)
    tiled = detector.catalog(pixels)
    assert len(tiled) == len(whole)
    assert distances(positions(whole), positions(tiled)).max() < 0.01


def test_a_frame_that_is_tested_in_blocks_gives_the_same_sources(detector, monkeypatch):
    pixels = simulate_field(np.random.default_rng(0), 500, PRESETS["crowded"]).pixels
    whole, tested = detector.score(Exposure.of_pixels(pixels)), []
    monkeypatch.setattr(blocks, "LARGEST_BLOCK", 300)
    monkeypatch.setattr(blocks, "MARGIN", 40)
    deblend = search.deblend
    monkeypatch.setattr(search, "deblend", lambda part, found: tested.append(part.pixels.shape) or deblend(part, found))
    joined = detector.score(Exposure.of_pixels(pixels))
    assert tested == [(290, 290)] * 4
    assert len(np.unique(joined.id)) == len(joined)
    for sure, others in ((whole, joined), (joined, whole)):
        gaps = KDTree(others.centres[others.score > 0.5]).query(sure.centres[sure.score > 0.9])[0]
        assert np.mean(gaps < 0.3) > 0.99
    assert np.sum(joined.score > 0.5) == pytest.approx(np.sum(whole.score > 0.5), rel=0.02)


@pytest.mark.parametrize("fill", [np.nan, 0, 300])
def test_a_block_with_no_data_stops_no_other(detector, monkeypatch, fill):
    pixels = np.pad(star_field(STARS), ((0, 0), (0, 600)), constant_values=fill)
    monkeypatch.setattr(blocks, "LARGEST_BLOCK", 300)
    found = detector.catalog(pixels, notify=lambda _: None)
    assert len(found) == len(STARS)
    assert distances(STARS.centres, positions(found)).max() < 0.2


@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (3, 3), (17, 5)])
def test_tiny_frames_give_a_catalogue(detector, shape):
    assert "SCORE" in detector.catalog(np.random.default_rng(0).normal(size=shape)).colnames


def test_a_model_file_keeps_weights_and_settings(tmp_path):
    model = Model(
        FrozenNetwork.of(build_network(Architecture(widths=(8, 16)))),
        threshold=0.4,
        history=[{"steps": 3}],
        calibration=Calibration(inputs=["odds"], layers=[{"weights": [[2]], "biases": [1]}]),
    )
    save_model(model, tmp_path / "m")
    loaded, pixels = load_model(tmp_path / "m", "cpu"), star_field(STARS)
    assert (loaded.threshold, loaded.history) == (0.4, [{"steps": 3}])
    assert loaded.calibration == model.calibration
    assert np.array_equal(loaded.network.maps(pixels)[0], model.network.maps(pixels)[0])


def test_pickles_and_newer_models_are_refused(tmp_path):
    torch.save(build_network(Architecture(widths=(8, 16))).state_dict(), tmp_path / "pickle")
    save_file({}, tmp_path / "newer", {"nova": json.dumps({"format": 4})})
    with pytest.raises(NovaError, match="not a Nova model"):
        Detector(tmp_path / "pickle")
    with pytest.raises(NovaError, match="newer Nova"):
        Detector(tmp_path / "newer")


def test_a_full_device_is_not_blamed_on_the_model_file(monkeypatch):
    def fail(_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(FrozenNetwork, "trainable", fail)
    with pytest.raises(torch.OutOfMemoryError):
        load_model(bundled_model(), "cuda")


def test_inference_gives_what_training_computes(detector):
    """Inference works in place, and may use bfloat16."""
    network, pixels = detector.model.network.trainable(), torch.tensor(star_field(STARS) - 300)[None] / 5
    [trained] = network(pixels)
    [inferred] = network.infer(pixels.numpy())
    assert (inferred[0, 0].float().sigmoid() - trained[0, 0].sigmoid()).abs().max() < 0.05
    assert (inferred - trained)[0, 2:, trained[0, 0] > 2].abs().max() < 0.05


@pytest.mark.parametrize(
    "way",
    [
        "the GPU's code on the CPU, in single precision",
        pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")),
    ],
)
def test_devices_agree(detector, monkeypatch, way):
    pixels = simulate_field(np.random.default_rng(0), 400, PRESETS["survey"]).pixels
    ours = detector.catalog(pixels)
    if way != "cuda":
        monkeypatch.setattr(search, "arrays_for", torch_arrays)
        monkeypatch.setattr(FrozenNetwork, "uses_torch", True)
        monkeypatch.setattr(base, "fastest_precision", lambda _: nullcontext())
    theirs = Detector(threshold=0.4, device="cuda" if way == "cuda" else "cpu").catalog(pixels)
    gap, rows = KDTree(positions(theirs)).query(positions(ours))
    assert len(ours) > 50
    assert np.quantile(gap, 0.95) < 0.05
    assert np.quantile(abs(theirs["SCORE"][rows] - ours["SCORE"]), 0.95) < 0.02


def test_only_bright_isolated_detections_are_measured_again():
    true = Ellipses.of([30.3, 100, 104, 170], [40.6, 80, 80, 100], 2.0, 1.5, 0.3)
    image = 3 + light(true[:3]) + light(true[3:], peak=2)
    rough = Sources.at(true.shifted(0.3, -0.2).grown(1.15), confidence=1)
    refined = refine(rough, image)
    assert refined[:1].columns == pytest.approx(true[:1].columns, abs=0.01)
    assert np.array_equal(refined[1:].columns, rough[1:].columns)


@pytest.mark.parametrize(("unit", "pedestal"), [(1e-20, 0), (1e20, 0), (1, 1e9)])
def test_the_catalogue_does_not_depend_on_the_unit(detector, unit, pedestal):
    pixels = star_field(STARS).astype(float)
    plain, scaled = (detector.catalog(image) for image in (pixels, pixels * unit + pedestal))
    plain.sort("X_IMAGE")
    scaled.sort("X_IMAGE")
    assert positions(scaled) == pytest.approx(positions(plain), abs=0.01)
    assert np.asarray(scaled["FLUX_FIT"]) / unit == pytest.approx(np.asarray(plain["FLUX_FIT"]), rel=0.01)


@pytest.mark.parametrize("released", [False, True])
def test_a_damaged_model_file_is_refused(tmp_path, released):
    whole = (
        Path(__file__).parents[1] / "formats/2/project/models/first.safetensors" if released else bundled_model()
    ).read_bytes()
    (tmp_path / "model").write_bytes(whole[:-9000] + bytes(4096) + whole[-9000 + 4096 :])
    with pytest.raises(NovaError, match="damaged"):
        Detector(tmp_path / "model")


def test_a_calibration_of_format_2_gives_the_scores_that_it_did(tmp_path):
    network = build_network(Architecture(widths=(8, 16)))
    card = {"format": 2, "architecture": {"widths": [8, 16]}, "threshold": 0.5, "history": [], "pretrained": True}
    card |= {"halves": False, "calibration": {"weights": [0.5, 1.2, 0.3, -1, 2, -0.4]}}
    save_file(network.state_dict(), tmp_path / "old", {"nova": json.dumps(card)})
    model = load_model(tmp_path / "old", "cpu")
    evidence = {"odds": 2, "density": -5, "sharpness": 1, "narrower": -0.1, "wider": 0}
    [score] = model.calibration.probability({name: np.array([value]) for name, value in evidence.items()})
    assert np.log(score / (1 - score)) == pytest.approx(0.5 + 2.4 - 1.5 - 1 - 0.2, abs=1e-5)
    assert (model.scales.widest, model.calibration.needs_fit) == (None, False)
