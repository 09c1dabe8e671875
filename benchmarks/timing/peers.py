"""Nova and its peers side by side, on mosaics of the benchmark fields."""

import time
from importlib.util import find_spec
from pathlib import Path

import torch
from astropy.io import fits
from common import NOVA, print_table, run, sextractor

import nova_engine as nova
from nova_engine.background.sky import snr_image_of
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.network.decoding import detections
from nova_engine.network.inference import scan
from nova_engine.network.model import build_network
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
    print_table(["image to ellipses", "side", "device", "Nova, s", "SEP, s", "times as fast"], rows)


def catalogue(shared: Path, scratch: Path) -> None:
    rows = []
    nova.Detector(device="cpu").catalog(mosaic(shared, "survey", 1))  # The first call loads the compiled fit.
    for name, copies in (("survey", 1), ("survey", 8), ("crowded", 8)):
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
            [
                field,
                "SExtractor, as processes",
                *_compared(command, best_of(1, sextractor, image, SEXTRACTOR_COLUMNS, scratch)),
            ],
        ]
    print_table(["measured catalogue", "peer", "Nova, s", "peer, s", "times as fast"], rows)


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
        times.append([best_of(5, scan, trainer.student, image, detections, 0.5), best_of(5, trainer.step, examples, 1)])
    rows = [[work, *_compared(*pair)] for work, *pair in zip(("inference", "a training step"), *times, strict=True)]
    print_table(["network", "compact, s", "ResNet-50, s", "times as fast"], rows)


def viewer(_shared: Path, _scratch: Path) -> None:
    print(output_of("viewer", display=True), end="", flush=True)
