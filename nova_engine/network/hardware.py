"""Making the best use of a device with torch: its precision, its threads and its arrays."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from nova_engine.background.arrays import Arrays

_PIXELS_AT_ONCE_ON_A_GPU = 2**24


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


def torch_arrays(device: str) -> Arrays:
    """Return the operations by which the sky is measured in torch tensors on a device."""
    from array_api_compat import torch as namespace

    def upload(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)

    return Arrays(namespace, upload, lambda tensor: tensor.cpu().numpy(), torch.matmul, _PIXELS_AT_ONCE_ON_A_GPU)
