"""How time and memory grow with the pixels, the sources and the files."""

import subprocess
import time
from pathlib import Path

import psutil
from astropy.io import fits
from common import NOVA, print_table, run

import nova_engine as nova
from timing.clock import best_of, mosaic


def pixels(shared: Path, scratch: Path) -> None:
    rows = []
    runs = [(field, copies, []) for field in ("survey", "crowded") for copies in (8, 32)]
    for field, copies, options in [*runs, ("crowded", 32, ["--no-photometry"])]:
        fits.writeto(image := scratch / "large.fits", mosaic(shared, field, copies), overwrite=True)
        start, peak = time.perf_counter(), 0
        with psutil.Popen([NOVA, "detect", image, "-o", scratch, *options], stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.02)
        assert process.returncode == 0
        duration, side = time.perf_counter() - start, 512 * copies
        rows.append(
            [" ".join([field, *options]), side, duration, f"{1e6 * duration / side**2:.2f}", f"{peak / 1e9:.2f}"]
        )
    print_table(["`nova detect`", "side", "seconds", "seconds a megapixel", "peak memory, GB"], rows)


def sources(shared: Path, _scratch: Path) -> None:
    detector, rows = nova.Detector(), []
    for field in ("dirty", "survey", "nebula", "crowded"):
        frame = mosaic(shared, field, 8)
        count = len(detector.catalog(frame, photometry=None))
        rows.append([field, f"{count:,}", best_of(1, detector.catalog, frame)])
    print_table(["a measured catalogue at 4096 px", "sources", "seconds"], rows)


def folder(shared: Path, scratch: Path) -> None:
    (frames := scratch / "frames").mkdir()
    rows = []
    for count in (20, 200, 200):
        for number in range(len(list(frames.iterdir())), count):
            fits.writeto(frames / f"{number}.fits", mosaic(shared, "survey", 1) + number)
        is_new = not (out := scratch / str(count)).exists()
        rows.append([f"{count}" + ", again" * (not is_new), best_of(1, run, NOVA, "detect", frames, "-o", out)])
    print_table(["`nova detect` on frames of 512 px", "seconds"], rows)
