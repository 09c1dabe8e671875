"""Each feature through Python, the commands and the panel, on a small, a large and a real frame."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from astropy.table import Table
from common import NOVA, print_table, run

import nova_engine as nova
from nova_engine.simulation.files import simulate
from timing.clock import best_of, output_of

SIDES, SEED, LABELS = (512, 4096), 2718, 100
FEATURES = (
    "open",
    "candidates",
    "detect",
    "import labels",
    "queue",
    "queue again",
    "classes",
    "look-alikes",
    "residual",
    "measure",
    "retrain",
    "export",
    "completeness",
)


def first_place(labels: Path) -> tuple[float, float]:
    return tuple(map(float, Table.read(labels)["X_IMAGE", "Y_IMAGE"][0]))


def _in_python(image: Path, labels: Path, folder: Path) -> list[float]:
    def project() -> nova.Project:
        return nova.Project.open(folder)

    steps: list[Callable[[], object]] = [
        lambda: nova.Project.create(folder, image),
        lambda: nova.sep_candidates(image),
        lambda: nova.Detector().catalog(image, photometry=None),
        lambda: nova.import_labels(project(), labels),
        *[lambda: nova.review_queue(project(), 50)] * 2,
        lambda: nova.confusion_table(project()),
        lambda: nova.more_like_this(project(), image, *first_place(labels)),
        lambda: nova.Detector().fit(image),
        lambda: nova.measure_project(project()),
        lambda: nova.retrain(project()),
        lambda: nova.export(project(), folder / "out"),
        lambda: nova.completeness(image),
    ]
    return [best_of(1, step) for step in steps]


def _as_commands(image: Path, labels: Path, folder: Path) -> list[float]:
    out = ["-o", folder / "out"]
    steps = [
        ["init", folder, image],
        ["candidates", image, *out],
        ["detect", image, *out, "--no-photometry"],
        ["import-labels", folder, labels],
        *[["queue", folder, "-n", 50]] * 2,
        ["classes", folder],
        ["similar", folder, image, *first_place(labels)],
        ["detect", image, *out, "--images"],
        ["measure", folder, "-o", folder / "measured.fits"],
        ["retrain", folder],
        ["export", folder, *out],
        ["completeness", image, *out],
    ]
    return [best_of(1, run, NOVA, *step) for step in steps]


def _in_the_panel(image: Path, labels: Path, folder: Path) -> list[float]:
    return json.loads(output_of("panel_features", image, labels, folder, display=True))


def features(shared: Path, scratch: Path) -> None:
    frames = {f"{side} px": scratch / f"{side}.fits" for side in SIDES}
    for side, image in zip(SIDES, frames.values(), strict=True):
        simulate(image, "survey", side, SEED)
    if (real := shared / "sets/stripe82-ugriz/i.fits.fz").exists():
        frames["SDSS"] = real.resolve()
    ways = {"Python": _in_python, "command": _as_commands, "panel": _in_the_panel}
    for frame, image in frames.items():
        marks = nova.Detector().catalog(image, photometry=None)[:LABELS]
        marks["class"] = np.where(marks["A_IMAGE"] > np.median(marks["A_IMAGE"]), "wide", "narrow")
        marks["X_IMAGE", "Y_IMAGE", "class"].write(labels := scratch / f"{frame}.csv")
        times = [way(image, labels, scratch / f"{name} {frame}") for name, way in ways.items()]
        rows = [[name, *(f"{value:.2f}" for value in row)] for name, *row in zip(FEATURES, *times, strict=True)]
        print_table([f"seconds, {frame}", *ways], rows)
    print_table(["command", "seconds"], [["`nova --help`", f"{best_of(3, run, NOVA, '--help'):.2f}"]])
