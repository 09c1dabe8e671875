"""Inputs to time, and ways to time them."""

import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from astropy.io import fits


def mosaic(shared: Path, field: str, copies: int) -> np.ndarray:
    return np.tile(fits.getdata(shared / "fields" / field / "00.fits").astype("f4"), (copies, copies))


def best_of(repeats: int, work: Callable[..., object], *inputs: object) -> float:
    return min(timeit.repeat(lambda: work(*inputs), number=1, repeat=repeats))


def output_of(module: str, *inputs: object, display: bool = False) -> str:
    """Of one of these modules as a process of its own, on a virtual display if it needs one."""
    command = ["xvfb-run", "-a", "-s", "-screen 0 1366x768x24"] * display + [sys.executable, "-m", f"timing.{module}"]
    return subprocess.check_output([*command, *map(str, inputs)], cwd=Path(__file__).parents[1], text=True)
