"""The graph that ONNX Runtime runs in place of the torch network."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from nova_engine.network import graph
from nova_engine.network.export import export_graph
from nova_engine.network.frozen import FrozenNetwork, build_network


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
