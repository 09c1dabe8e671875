"""Choosing a device, and running on one that is not the CPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import nova_engine as nova
from nova_engine.jobs.training import ListDevices
from nova_engine.network import devices
from nova_engine.progress import NovaWarning

ON_THE_ACCELERATOR = """
import sys
import pretend_accelerator as accelerator
import numpy as np, pytest, torch
from skies import STARS, positions
import nova_engine as nova
from nova_engine.exposure import Exposure
from nova_engine.io.files import read_frame
from nova_engine.sparse_generation.generate import ellipses_at

with pytest.raises(RuntimeError, match="two devices"):
    torch.ones(2, device=accelerator.NAME) + torch.ones(2)
project = nova.Project.open(sys.argv[1])
[image] = project.images.all()
detectors = [nova.Detector(device=name) for name in ("cpu", accelerator.NAME)]

def used():
    count = len(accelerator.operations)
    accelerator.operations.clear()
    return count > 50

here, there = (np.sort(positions(each.catalog(image.path, photometry=None)), axis=0) for each in detectors)
assert used() and len(there) == len(STARS) and np.allclose(here, there, atol=0.05)
here, there = (ellipses_at(each.model, Exposure(image.read()), STARS.centres) for each in detectors)
assert used() and np.allclose(here.columns[:4], there.columns[:4], atol=0.05)
project.settings.change(device=accelerator.NAME)
nova.retrain(project, steps=3)
assert torch.ops.aten.convolution_backward.default in accelerator.operations
assert project.models.get(1).report().device == accelerator.NAME
assert len(nova.Detector(project.models.get(1).path, device="cpu").catalog(image.path, photometry=None)) == len(STARS)
"""


@pytest.fixture
def broken_gpu(monkeypatch):
    """PyTorch reports a GPU, and its first kernel fails."""

    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice.")

    monkeypatch.setattr(devices, "has_gpu_driver", lambda: True)
    monkeypatch.setattr(devices, "device_names", lambda: ["cpu", "cuda"])
    ones = torch.ones
    monkeypatch.setattr(torch, "ones", lambda *size, device="cpu": fail() if device == "cuda" else ones(*size))
    devices.kernel_failure.cache_clear()
    yield
    devices.kernel_failure.cache_clear()


def test_auto_falls_back_to_the_cpu_with_a_notice(broken_gpu, project):
    with pytest.warns(NovaWarning, match="so the CPU is used.*no kernel image"):
        assert devices.choose_device("auto") == "cpu"
    told = []
    listed = ListDevices(project).run(lambda *_: None, told.append)
    assert (list(listed.descriptions), listed.automatic, len(told)) == (["cpu"], "cpu", 1)


def test_a_device_that_is_asked_for_by_name_is_not_silently_replaced(broken_gpu):
    with pytest.raises(nova.NovaError, match="'cuda' cannot run Nova"):
        devices.choose_device("cuda")
    with pytest.raises(nova.NovaError, match="no device 'tpu'"):
        devices.choose_device("tpu")


def test_detection_sparse_generation_and_training_run_on_a_pretend_accelerator(project):
    nova.mark(project, "stars", 31, 27)
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    command = [sys.executable, "-c", ON_THE_ACCELERATOR, project.folder]
    result = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
