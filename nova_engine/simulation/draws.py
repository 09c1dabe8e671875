"""Random draws that the parts of the simulator share."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from nova_engine.geometry.ellipses import Floats

OVERSAMPLING = 2
"""Sources are rendered on a grid this much finer than the pixels."""


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def chance(rng: Generator, probability: float) -> bool:
    return rng.random() < probability


def power_law(rng: Generator, count: int, low: float, high: float, slope: float) -> Floats:
    """Draw values whose number above `v` goes as `v ** -slope`."""
    return rng.uniform(high**-slope, low**-slope, count) ** (-1 / slope)


def white_noise(rng: Generator, shape: tuple[int, ...]) -> Floats:
    return rng.standard_normal(shape, dtype=np.float32)


def turbulence(rng: Generator, size: int, slope: float, smallest: float) -> Floats:
    """Draw a field of unit variance, with a power-law spectrum that ends at a Gaussian sigma of `smallest`."""
    k2 = (fft.fftfreq(size)[:, None] ** 2 + fft.rfftfreq(size) ** 2).astype(np.float32)
    amplitude = (k2 + 200.0**-2) ** (-slope / 4) * np.exp(-2 * np.pi**2 * smallest**2 * k2)
    field: Floats = fft.irfft2(fft.rfft2(white_noise(rng, (size, size))) * amplitude, (size, size))
    return (field - field.mean()) / field.std()


def rotated_grid(x: Floats, y: Floats, angle: float) -> tuple[Floats, Floats]:
    """Return coordinates along and across a direction, on the grid of the offsets `x` and `y`."""
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return x * cos + y[:, None] * sin, y[:, None] * cos - x * sin
