"""Where the network runs, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from nova_engine.background.arrays import HOST, Arrays
from nova_engine.errors import NovaError
from nova_engine.progress import Notify, warn

_PIXELS_AT_ONCE_ON_A_GPU = 2**24


def choose_device(name: str = "auto", notify: Notify = warn) -> torch.device:
    """Return the device of this name, after checking that it can run a network.

    Parameters
    ----------
    name : str, optional
        `cpu`, one of `device_names`, or `auto`, which is CUDA where it works and otherwise the CPU.
    notify : callable, optional
        Is told why, when `auto` finds a GPU that does not work. By default that is issued as a warning.

    Returns
    -------
    torch.device
    """
    if name == "auto":
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if failure := kernel_failure("cuda"):
            notify(f"The GPU cannot run Nova, so the CPU is used. PyTorch says: {failure}")
        return torch.device("cpu" if failure else "cuda")
    if name == "cpu":
        return torch.device(name)
    if name not in (present := device_names()):
        raise NovaError(f"There is no device '{name}' here. Choose from: auto, {', '.join(present)}.")
    if failure := kernel_failure(name):
        raise NovaError(f"The device '{name}' cannot run Nova. Choose 'cpu'. PyTorch says: {failure}")
    return torch.device(name)


def device_names() -> list[str]:
    """Return the names of the CPU and of the accelerators that PyTorch sees, whether or not they work."""
    if (accelerator := torch.accelerator.current_accelerator(check_available=True)) is None:
        return ["cpu"]
    numbered = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["cpu", accelerator.type, *numbered]


def describe_device(name: str) -> str:
    """Return what a device is, such as the make of a graphics card."""
    if name.startswith("cuda"):
        return torch.cuda.get_device_name(name)
    return {"cpu": "the processor", "mps": "Apple's GPU"}.get(name, name)


@cache
def kernel_failure(name: str) -> str | None:
    """Run a small convolution on a device, and return the first line of its error, or None if it works.

    PyTorch reports a card as available even when its build holds no kernels for it.
    """
    try:
        ones = torch.ones(1, 1, 3, 3, device=name)
        torch.nn.functional.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA raises the second.
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def has_native_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware computes in bfloat16. Where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # The second test honours ATEN_CPU_CAPABILITY, by which a user can hold PyTorch to AVX2.
    has_instructions = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return has_instructions and torch.backends.cpu.get_cpu_capability() == "AVX512"


def fastest_precision(device: torch.device, mixed: bool = True) -> torch.autocast:
    """Return a context in which the network runs in bfloat16 if that is faster, and `mixed` allows it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=mixed and has_native_bfloat16(device))


@contextmanager
def leaving_a_core_free() -> Iterator[None]:
    """Run torch on one thread fewer, so that the window has a core.

    The threads wait for one another at every layer, so one that shares its core slows them all severalfold.
    """
    cores = torch.get_num_threads()
    torch.set_num_threads(max(1, cores - 1))
    try:
        yield
    finally:
        torch.set_num_threads(cores)


def arrays_for(device: torch.device) -> Arrays:
    """Return where to measure the sky. Apple's GPUs have no double precision, which some frames need."""
    return torch_arrays(device) if device.type == "cuda" else HOST


def torch_arrays(device: torch.device) -> Arrays:
    """Return the operations by which the sky is measured in torch tensors on a device."""
    from array_api_compat import torch as namespace

    def upload(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)

    return Arrays(namespace, upload, lambda tensor: tensor.cpu().numpy(), torch.matmul, _PIXELS_AT_ONCE_ON_A_GPU)
