"""Where the network runs, and in what precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from nova_engine.background.arrays import HOST, Arrays
from nova_engine.errors import NovaError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA where there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name not in (present := ["cpu", *_cuda_names(), *["mps"] * torch.backends.mps.is_available()]):
        raise NovaError(f"There is no device '{name}' here. Choose from: auto, {', '.join(present)}.")
    return torch.device(name)


def _cuda_names() -> list[str]:
    numbered = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["cuda", *numbered] if numbered else []


def fastest_precision(device: torch.device, mixed: bool = True) -> torch.autocast:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native and mixed)


@contextmanager
def sparing_a_core() -> Iterator[None]:
    """torch's threads wait for one another at every layer, so one that shares its core slows them all severalfold."""
    cores = torch.get_num_threads()
    torch.set_num_threads(max(1, cores - 1))
    try:
        yield
    finally:
        torch.set_num_threads(cores)


def arrays_for(device: torch.device) -> Arrays:
    """Where the sky is measured. Apple's GPUs have no double precision, which some frames need."""
    return torch_arrays(device) if device.type == "cuda" else HOST


def torch_arrays(device: torch.device) -> Arrays:
    from array_api_compat import torch as namespace

    def upload(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)

    return Arrays(namespace, upload, lambda tensor: tensor.cpu().numpy(), torch.matmul, 2**24)
