"""Where the work on every pixel is done: in numpy, or on a GPU through the array API, by the same code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nova_engine.geometry.ellipses import Floats

Array = Any
"""Of numpy, or on a device."""


@dataclass(frozen=True)
class Arrays:
    xp: Any
    """The array API's namespace."""
    upload: Callable[[np.ndarray], Array]
    download: Callable[[Array], Floats]
    product: Callable[[Array, Array], Array]
    """Of a banded matrix and a dense one."""
    pixels_at_once: int
    """Few enough for a CPU's cache, or enough to fill a GPU."""


# A dense product would wake BLAS's threads, which then spin on the cores that the network needs.
HOST = Arrays(np, np.asarray, np.asarray, lambda banded, dense: sparse.csr_array(banded) @ dense, 2**18)
