"""Choosing where the network runs. Choosing the CPU does not import torch, which takes seconds."""

import ctypes
import sys
from functools import cache
from pathlib import Path

from nova_engine.background.arrays import HOST, Arrays
from nova_engine.errors import NovaError
from nova_engine.progress import Notify, warn


def choose_device(name: str = "auto", notify: Notify = warn) -> str:
    """Return the name of the device to use, after checking that it can run a network.

    Parameters
    ----------
    name : str, optional
        `cpu`, one of `device_names`, or `auto`, which is CUDA where it works and otherwise the CPU.
    notify : callable, optional
        Is told why, when `auto` finds a GPU that does not work. By default that is issued as a warning.

    Returns
    -------
    str
    """
    if name == "cpu" or (name == "auto" and not has_gpu_driver()):
        return "cpu"
    if name == "auto":
        if "cuda" not in device_names():
            return "cpu"
        if failure := kernel_failure("cuda"):
            notify(f"The GPU cannot run Nova, so the CPU is used. PyTorch says: {failure}")
        return "cpu" if failure else "cuda"
    if name not in (present := device_names()):
        raise NovaError(f"There is no device '{name}' here. Choose from: auto, {', '.join(present)}.")
    if failure := kernel_failure(name):
        raise NovaError(f"The device '{name}' cannot run Nova. Choose 'cpu'. PyTorch says: {failure}")
    return name


def device_names() -> list[str]:
    """Return the names of the CPU and of the accelerators that PyTorch sees, whether or not they work."""
    import torch

    if (accelerator := torch.accelerator.current_accelerator(check_available=True)) is None:
        return ["cpu"]
    numbered = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["cpu", accelerator.type, *numbered]


def describe_device(name: str) -> str:
    """Return what a device is, such as the make of a graphics card."""
    if name.startswith("cuda"):
        import torch

        return torch.cuda.get_device_name(name)
    return {"cpu": "the processor", "mps": "Apple's GPU"}.get(name, name)


@cache
def kernel_failure(name: str) -> str | None:
    """Run a small convolution on a device, and return the first line of its error, or None if it works.

    PyTorch reports a card as available even when its build holds no kernels for it.
    """
    import torch

    try:
        ones = torch.ones(1, 1, 3, 3, device=name)
        torch.nn.functional.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA raises the second.
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def arrays_for(device: str) -> Arrays:
    """Return where to measure the sky. Apple's GPUs have no double precision, which some frames need."""
    if not device.startswith("cuda"):
        return HOST
    from nova_engine.network.hardware import torch_arrays

    return torch_arrays(device)


@cache
def has_gpu_driver() -> bool:
    """Return whether the machine has NVIDIA's driver or AMD's. PyTorch calls the cards of both `cuda`."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return any(Path("/dev", name).exists() for name in ("kfd", "dxg"))
    return True
