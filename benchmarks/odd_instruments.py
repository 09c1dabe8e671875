"""Simulated instruments that the bundled model has never seen, and SEP tuned on their truth."""

from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import sep
from astropy.io import fits
from astropy.table import Table
from scipy import ndimage, signal

from nova_engine.geometry.ellipses import Ellipses

SIDE, STARS = 512, 170
_Y, _X = np.indices((41, 41)) - 20


def _spot(x: float, y: float, sigma: float = 1.3) -> np.ndarray:
    return np.exp(-((_X - x) ** 2 + (_Y - y) ** 2) / (2 * sigma**2))


_TURNS = np.linspace(0, 2 * np.pi, 48, endpoint=False)
INSTRUMENTS = {
    "trailed": (sum(_spot(step, step / 2) for step in np.linspace(-7, 7, 29)), 3.0),
    "ghosted": (_spot(0, 0) + 0.4 * _spot(-8, 5), 1.5),
    "three-lobed": (sum(_spot(4 * np.cos(turn), 4 * np.sin(turn)) for turn in 0.4 + np.arange(3) * 2 * np.pi / 3), 2.5),
    "slitless": (_spot(0, 0) + 0.15 * sum(_spot(step, 0) for step in range(8, 17)), 1.5),
    "comatic": (sum(_spot(r * (2 + np.cos(t)), r * np.sin(t), 1.1) for r in np.linspace(0, 4, 9) for t in _TURNS), 2.5),
    "ringed": (_spot(0, 0) + 0.045 * sum(_spot(7 * np.cos(t), 7 * np.sin(t)) for t in _TURNS), 1.5),
    "segmented": (_spot(0, 0) + 0.3 * sum(_spot(6 * np.cos(t), 6 * np.sin(t)) for t in _TURNS[1::8]), 1.5),
    "hooked": (sum((1 + 3 * (t > 3)) * _spot(5 * np.cos(t), 5 * np.sin(t) - 3) for t in _TURNS[:26]), 3.0),
    "echoed": (_spot(0, 0) + 0.6 * _spot(0, 7) + 0.35 * _spot(0, 14), 1.5),
}
"""Each one's PSF, and the radius within which a detection counts."""
HELD_OUT = {
    "crossed": (sum(_spot(step, 0.3 * step) + _spot(-0.3 * step, step) for step in np.linspace(-8, 8, 33)), 2.5),
    "smeared": (_spot(0, 0) + 0.22 * sum(np.exp(-step / 8) * _spot(0, -step) for step in range(1, 18)), 2.0),
    "split": (_spot(0, 0) + 0.8 * _spot(-5, -10), 1.5),
    "spiked": (
        _spot(0, 0) + 0.07 * sum(_spot(r * np.cos(t), r * np.sin(t), 1) for r in range(3, 17) for t in _TURNS[2::8]),
        1.5,
    ),
    "vibrated": (sum(_spot(5 * np.sin(t), -3 * np.sin(t)) for t in _TURNS), 3.0),
}
"""The same for instruments that Retrain was not designed on. They decide which of its rules stay."""
SIMULATED = INSTRUMENTS | HELD_OUT


def write_instrument(name: str, folder: Path) -> None:
    """Write four frames of an instrument, each with its truth table."""
    psf, radius = SIMULATED[name]
    rng = np.random.default_rng(list(SIMULATED).index(name))
    folder.mkdir(parents=True)
    for frame in ("00", "01", "02", "03"):
        (x, y) = rng.integers(0, SIDE, (2, STARS))
        snr = np.minimum(3 * (1 + rng.pareto(0.65, STARS)), 3000)
        points = np.zeros((SIDE, SIDE))
        np.add.at(points, (y, x), snr)
        light = 20 * signal.fftconvolve(points, psf / np.linalg.norm(psf), "same").clip(0)
        fits.writeto(folder / f"{frame}.fits", rng.poisson(400 + light).astype("f4"))
        required = (snr >= 5) & Ellipses.of(x, y).on_frame((SIDE, SIDE), -4.5)
        Table({"x": x, "y": y, "snr": snr, "radius": [radius] * STARS, "required": required.astype(int)}).write(
            folder / f"{frame}.truth.csv"
        )


def tuned_sep(score: SimpleNamespace, folder: Path, frames: list[str]) -> float:
    """Return the fewest errors per 100 that SEP makes over a grid of filters, thresholds and deblending."""
    images = [fits.getdata(folder / f"{frame}.fits").astype("f4") for frame in frames]
    truths = [score.read_truth(folder / f"{frame}.truth.csv") for frame in frames]
    best = np.inf
    for sigma, threshold, contrast in product((1, 1.5, 2.2, 3.2, 4.5), (3, 3.6, 4.3, 5.5), (1e-5, 0.01, 0.5)):
        totals = np.zeros(3)
        for image, truth in zip(images, truths, strict=True):
            smooth = ndimage.gaussian_filter(image - sep.Background(image).back(), sigma)
            found = sep.extract(
                smooth,
                threshold * 20 / (2 * np.sqrt(np.pi) * sigma),
                minarea=1,
                filter_kernel=None,
                deblend_cont=contrast,
            )
            totals += score.count(np.c_[found["x"], found["y"]], truth)
        best = min(best, 100 * totals[1:].sum() / totals[0])
    return best
