"""The graph that ONNX Runtime runs in place of the torch network."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from nova_engine import Detector, NovaError
from nova_engine.network import graph
from nova_engine.network.export import export_graph
from nova_engine.network.frozen import FrozenNetwork, build_network
from nova_engine.network.model import Model
from nova_engine.network.model_file import save_model


@pytest.mark.parametrize("is_bundled", [True, False])
def test_the_graph_gives_what_torch_does_with_any_weights(tmp_path, monkeypatch, is_bundled):
    """If only the bundled graph fails, run scripts/graph."""
    if not is_bundled:
        export_graph(tmp_path / "graph.onnx")
        monkeypatch.setattr(graph, "bundled_graph", lambda: tmp_path / "graph.onnx")
    assert b".py" not in graph.bundled_graph().read_bytes()
    network = build_network(graph.EXPORTED).requires_grad_(False)
    for weights in network.parameters():
        weights += 0.02 * torch.randn_like(weights)
    frozen = FrozenNetwork.of(network)
    assert not frozen.uses_torch
    for shape in [(16, 16), (48, 112), (160, 32)]:
        image = np.random.default_rng(0).standard_cauchy(shape).astype(np.float32)
        image[3:6, 4:9], image[10, 10] = np.nan, 1e7
        [expected] = network(torch.from_numpy(image)[None])
        np.testing.assert_allclose(frozen.maps(image)[0], expected[0], rtol=1e-3, atol=1e-3)


def test_a_catalogue_on_the_cpu_needs_no_torch_and_leaves_no_telemetry(image, tmp_path):
    (home := tmp_path / "home").mkdir()
    program = f"import sys, nova_engine; print(len(nova_engine.Detector(device='cpu').catalog({str(image)!r})))"
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    result = subprocess.run(
        [sys.executable, "-c", f"{program}; print('torch' in sys.modules)"],
        env=kept | {"HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert result.stdout.split() == ["6", "False"], result.stderr
    assert not list(home.rglob("*onnxruntime*"))


def test_a_model_whose_weights_do_not_suit_the_graph_is_refused(detector, tmp_path):
    weights = detector.model.network.weights | {"head.bias": np.zeros(3, np.float32)}
    save_model(Model(FrozenNetwork(graph.EXPORTED, weights)), tmp_path / "model")
    with pytest.raises(NovaError, match="not a Nova model"):
        Detector(tmp_path / "model", device="cpu")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on the address space")
def test_running_out_of_memory_is_a_plain_memory_error():
    program = """
import resource, numpy, psutil, nova_engine
network, image = nova_engine.Detector(device="cpu").model.network, numpy.zeros((4096, 4096), "f4")
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 400_000_000, -1))
try:
    network.maps(image)
except MemoryError as error:
    print(type(error.__cause__).__module__)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.startswith("onnxruntime"), result.stderr
    assert not result.stderr
