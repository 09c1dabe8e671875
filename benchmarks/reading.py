"""The CPU time that it takes to read frames of each kind, and mosaics of many chips.

usage: python benchmarks/reading.py
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from astropy.io import fits
from scipy import ndimage

from nova_engine.io.files import read_frame, read_frames

SIDE, STARS, REPEATS = 4096, 20_000, 3


def frames() -> dict[str, list[fits.ImageHDU]]:
    """Make the HDUs of one star field in each of the forms that need their own work."""
    random = np.random.default_rng(0)
    points = np.zeros((SIDE, SIDE), "f4")
    points[tuple(random.integers(SIDE, size=(2, STARS)))] = 2000 * (1 + random.pareto(1, STARS))
    sky = (ndimage.gaussian_filter(points, 1.5) + 1000 + 30 * random.standard_normal(points.shape, "f4")).clip(max=6e4)
    filled, mosaic = sky.copy(), sky * np.tile(np.float32([[0.8, 1], [1, 0.6]]), (SIDE // 2, SIDE // 2))
    filled[:, -300:] = -9999
    flags = (random.random(sky.shape, "f4") < 0.01).astype("i2")
    return {
        "ordinary": [fits.ImageHDU(sky)],
        "with errors and a mask": [
            fits.ImageHDU(sky),
            fits.ImageHDU(sky**0.5, name="ERR"),
            fits.ImageHDU(flags, name="DQ"),
        ],
        "with a filled border": [fits.ImageHDU(filled)],
        "Bayer mosaic": [fits.ImageHDU(mosaic.astype("u2"))],
    }


def seconds(work: Callable[[], object], path: Path) -> float:
    """Return the least CPU time of a few runs, each on a file that looks new."""
    times = []
    for _ in range(REPEATS):
        path.touch()
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    """Print a line for each kind of file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.fits")
        for kind, hdus in frames().items():
            fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path, overwrite=True)
            print(f"{SIDE} px, {kind}: {seconds(lambda: read_frame(path), path):.2f} s")
        pixels = np.random.default_rng(0).normal(100, 5, (64, 64)).astype("f4")
        for chips in (40, 400):
            pairs = [fits.ImageHDU(pixels, name=name, ver=chip + 1) for chip in range(chips) for name in ("SCI", "ERR")]
            fits.HDUList([fits.PrimaryHDU(), *pairs]).writeto(path, overwrite=True)
            together = seconds(lambda: list(read_frames(path)), path)
            singly = seconds(lambda chips=chips: [read_frame(path, 2 * chip + 1) for chip in range(chips)], path)
            print(f"{chips} pairs of HDUs: {together:.2f} s together, {singly:.2f} s one by one")


if __name__ == "__main__":
    main()
