"""Nova and its peers side by side, through Python and the command line, on mosaics of the benchmark fields."""

import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import sep
from astropy.io import fits
from common import NOVA, arguments, print_table, seconds

import nova_engine as nova
from nova_engine.detector.decoding import detections
from nova_engine.detector.inference import scan
from nova_engine.detector.model import build_network
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.imaging.sky import significance
from nova_engine.training.config import PRESETS
from nova_engine.training.examples import Examples, LabelledImage
from nova_engine.training.nova_teacher import Trainer


def mosaic(shared: Path, field: str, copies: int) -> np.ndarray:
    return np.tile(fits.getdata(shared / "fields" / field / "00.fits").astype("f4"), (copies, copies))


def best_of(repeats: int, work: Callable[..., object], *inputs: object) -> float:
    return min(timeit.repeat(lambda: work(*inputs), number=1, repeat=repeats))


def with_sep(pixels: np.ndarray) -> None:
    sky = sep.Background(pixels)
    sep.extract(pixels - sky, 1.5, err=sky.globalrms)


def ellipses(shared: Path, _scratch: Path) -> None:
    detector, rows = nova.Detector(), []
    sep.set_extract_pixstack(3_000_000)
    for field in ("survey", "crowded"):
        for copies in (1, 8):
            pixels = mosaic(shared, field, copies)
            ours, theirs = best_of(2, detector.catalog, pixels, None, None, None), best_of(2, with_sep, pixels)
            rows.append([field, len(pixels), f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"])
    print_table(["image to ellipses", "side", "Nova, s", "SEP, s", "times as fast"], rows)


def catalogue(shared: Path, scratch: Path) -> None:
    rows = []
    for field in ("survey", "crowded"):
        fits.writeto(image := scratch / f"{field}.fits", pixels := mosaic(shared, field, 8))
        ours, our_process = best_of(1, nova.Detector().catalog, pixels), seconds(NOVA, "detect", image, "-o", scratch)
        start = time.perf_counter()
        theirs = float(subprocess.check_output([sys.executable, Path(__file__).with_name("with_photutils.py"), image]))
        their_process = time.perf_counter() - start
        rows.append([field, ours, theirs, theirs / ours, our_process, their_process, their_process / our_process])
    print_table(
        [
            "measured catalogue",
            "Nova, s",
            "photutils, s",
            "times as fast",
            "`nova detect`, s",
            "photutils' process, s",
            "times as fast",
        ],
        rows,
    )


def large(shared: Path, scratch: Path) -> None:
    rows = []
    for copies in (8, 32):
        fits.writeto(image := scratch / "large.fits", mosaic(shared, "survey", copies), overwrite=True)
        start, process = (
            time.perf_counter(),
            subprocess.Popen([NOVA, "detect", image, "-o", scratch], stdout=subprocess.DEVNULL),
        )
        # A child's high-water mark starts at its parent's, so it is read from /proc while the child runs.
        peak = 0
        while process.poll() is None:
            status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
            peak = max(peak, int(status.get("VmHWM", "0 kB").split()[0]))
            time.sleep(0.1)
        rows.append([512 * copies, time.perf_counter() - start, f"{peak / 1e6:.2f}"])
        assert process.returncode == 0
    print_table(["`nova detect` on survey, side", "seconds", "peak memory, GB"], rows)


def networks(shared: Path, _scratch: Path) -> None:
    """It needs the extra `paper`. Both networks get the same 512 px frame, and the same batch of two 256 px crops."""
    image, rows = significance(mosaic(shared, "survey", 1)), []
    examples = Examples.of([LabelledImage(image, Ellipses.of(200, 200, 2, 2))])
    for name, config in PRESETS.items():
        config = config.but(views={"side": 256, "labelled_crops": 1, "other_crops": 1}, teacher={"burn_in": 0})
        trainer = Trainer(build_network(config.architecture), config, pretrained=False)
        timings = best_of(3, scan, trainer.student, image, detections, 0.5), best_of(3, trainer.step, examples, 1)
        rows.append([name, *(round(1000 * value) for value in timings)])
    print_table(["configuration", "inference, ms", "a training step, ms"], rows)


def commands(shared: Path, scratch: Path) -> None:
    frames, project = sorted((shared / "fields/survey").glob("*.fits")), scratch / "project"
    (scratch / "labels.csv").write_text("image,X_IMAGE,Y_IMAGE,verdict\n00.fits,20,20,source\n")
    steps = {
        "--help": [],
        "detect": [frames[0], "-o", scratch / "out"],
        "init": [project, *frames],
        "import-labels": [project, scratch / "labels.csv"],
        "queue": [project],
        "queue ": [project],
        "export": [project, "-o", scratch / "exported"],
        "completeness": [frames[0], "-o", scratch / "out"],
    }
    rows = [
        [f"`nova {name.strip()}`" + ", again" * name.endswith(" "), seconds(NOVA, name.strip(), *given)]
        for name, given in steps.items()
    ]
    print_table(["on 512 px frames", "seconds"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ellipses, catalogue, large, commands, networks)}
    shared, chosen = arguments(__doc__, list(parts))
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen:
            parts[name](shared, Path(folder))
