"""Nova and its peers side by side, on mosaics of the benchmark fields."""

import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import torch
from astropy.io import fits
from common import NOVA, print_table, run, run_sextractor
from other_finders import INSTALLED

import nova_engine as nova
from nova_engine.background.sky import snr_image_of
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.network.decoding import detections
from nova_engine.network.frozen import FrozenNetwork, build_network
from nova_engine.network.inference import scan
from nova_engine.training.config import PRESETS
from nova_engine.training.examples import Examples, LabelledImage
from nova_engine.training.nova_teacher import Trainer
from timing.clock import best_of, mosaic, output_of

FIELDS = ("survey", "crowded")
SEXTRACTOR_COLUMNS = ["XWIN_IMAGE", "YWIN_IMAGE", "A_IMAGE", "FLUX_APER", "FLUX_AUTO", "FLUXERR_AUTO", "FLUX_RADIUS"]


def _compared(ours: float, theirs: float) -> list[object]:
    return [f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.2f}"]


def ellipses(shared: Path, scratch: Path) -> None:
    detectors = {name: nova.Detector(device=name) for name in ["cpu"] + ["cuda"] * torch.cuda.is_available()}
    rows = []
    for field, copies in ((field, copies) for field in FIELDS for copies in (1, 8)):
        fits.writeto(image := scratch / f"{field}-{copies}.fits", pixels := mosaic(shared, field, copies))
        theirs = float(output_of("with_sep", image))
        for device, detector in detectors.items():
            ours = best_of(3 if copies == 1 else 1, detector.catalog, pixels, None, None, None)
            rows.append([field, len(pixels), device, *_compared(ours, theirs)])
    print_table(["image to ellipses", "side", "device", "Nova, s", "SEP, s", "peer's time / Nova's"], rows)


def catalogue(shared: Path, scratch: Path) -> None:
    rows = []
    nova.Detector(device="cpu").catalog(mosaic(shared, "survey", 1))  # The first call loads the compiled fit.
    for name, copies in (("survey", 1), ("survey", 8), ("crowded", 4)):
        field = f"{name}, {512 * copies} px"
        fits.writeto(image := scratch / f"{name}-{copies}.fits", pixels := mosaic(shared, name, copies))
        ours = best_of(1, nova.Detector(device="cpu").catalog, pixels)
        command = best_of(1, run, NOVA, "detect", image, "-o", scratch, "--device", "cpu")
        start = time.perf_counter()
        theirs = float(output_of("with_photutils", image))
        process = time.perf_counter() - start
        rows += [
            [field, "photutils, in memory", *_compared(ours, theirs)],
            [field, "photutils, as processes", *_compared(command, process)],
        ]
    if crowdsource := INSTALLED.get("crowdsource"):
        pixels = mosaic(shared, "crowded", 1)
        times = best_of(3, nova.Detector(device="cpu").catalog, pixels), best_of(1, list, crowdsource(pixels, 1.25))
        rows.append(["crowded, 512 px", "crowdsource, in memory", *_compared(*times)])
    print_table(["measured catalogue", "peer", "Nova, s", "peer, s", "peer's time / Nova's"], rows)


def processes(shared: Path, scratch: Path) -> None:
    """Time whole processes that write a measured catalogue. SExtractor is run once for each frame."""
    frames = {
        f"{name}, {512 * n} px": [mosaic(shared, name, n)] for name, n in (("survey", 1), ("survey", 8), ("crowded", 8))
    }
    frames["survey, 200 frames of 512 px"] = [mosaic(shared, "survey", 1) + number for number in range(200)]
    if (cluster := shared / "files/sdss/m2_r.fits.fz").exists():
        frames["M2 in SDSS, 650 px"] = [fits.getdata(cluster)]

    def rows() -> Iterator[list[object]]:
        for number, (name, images) in enumerate(frames.items()):
            (folder := scratch / str(number)).mkdir()
            for each, pixels in enumerate(images):
                fits.writeto(folder / f"{each}.fits", pixels)
            command = NOVA, "detect", folder, "-o", scratch / f"out{number}", "--device", "cpu", "--overwrite"
            ours = best_of(1, run, *command)
            theirs = sum(best_of(1, run_sextractor, image, SEXTRACTOR_COLUMNS, scratch) for image in folder.iterdir())
            yield [name, *_compared(ours, theirs)]

    run(NOVA, "detect", shared / "fields/survey/00.fits", "-o", scratch)  # The first run may have to compile.
    print_table(["frames", "Nova, s", "SExtractor, s", "peer's time / Nova's"], rows())


def networks(shared: Path, _scratch: Path) -> None:
    """Both get the same 512 px frame, and the same batch of two 256 px crops."""
    if not find_spec("torchvision"):
        print("The ResNet-50 configuration is not measured: it needs the extra `paper`.\n")
        return
    image, times = snr_image_of(mosaic(shared, "survey", 1)), []
    examples = Examples.of([LabelledImage(image, Ellipses.of(200, 200, 2, 2))])
    for config in PRESETS.values():
        config = config.replace(views={"side": 256, "labelled_crops": 1, "other_crops": 1}, teacher={"burn_in": 0})
        trainer = Trainer(build_network(config.architecture), config, pretrained=False)
        times.append(
            [
                best_of(5, scan, FrozenNetwork.of(trainer.student), image, detections, 0.5),
                best_of(5, trainer.step, examples, 1),
            ]
        )
    rows = [[work, *_compared(*pair)] for work, *pair in zip(("inference", "a training step"), *times, strict=True)]
    print_table(["network", "compact, s", "ResNet-50, s", "peer's time / Nova's"], rows)


def viewer(_shared: Path, _scratch: Path) -> None:
    print(output_of("viewer", display=True), end="", flush=True)
