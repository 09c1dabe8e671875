"""Each feature through Python, the commands and the panel, on a small and a large field that nothing was tuned to."""

import json
from collections.abc import Callable
from pathlib import Path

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
    "retrain",
    "export",
    "completeness",
)


def _in_python(image: Path, labels: Path, folder: Path) -> list[float]:
    def project() -> nova.Project:
        return nova.Project.open(folder)

    steps: list[Callable[[], object]] = [
        lambda: nova.Project.create(folder, image),
        lambda: nova.sep_candidates(image),
        lambda: nova.Detector().catalog(image, photometry=None),
        lambda: nova.import_labels(project(), labels),
        *[lambda: nova.review_queue(project(), 50)] * 2,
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
        ["retrain", folder],
        ["export", folder, *out],
        ["completeness", image, *out],
    ]
    return [best_of(1, run, NOVA, *step) for step in steps]


def _in_the_panel(image: Path, labels: Path, folder: Path) -> list[float]:
    return json.loads(output_of("panel_features", image, labels, folder, display=True))


def features(_shared: Path, scratch: Path) -> None:
    ways = {"Python": _in_python, "command": _as_commands, "panel": _in_the_panel}
    columns = {}
    for side in SIDES:
        truth = simulate(image := scratch / f"{side}.fits", "survey", side, SEED)
        marks = truth[truth["required"] == 1][:LABELS]
        table = Table({"X_IMAGE": marks["x"] + 1, "Y_IMAGE": marks["y"] + 1, "verdict": ["source"] * len(marks)})
        table.write(labels := scratch / f"{side}.csv")
        columns |= {f"{name}, {side} px": way(image, labels, scratch / f"{name}{side}") for name, way in ways.items()}
    rows = [[name, *(f"{value:.2f}" for value in row)] for name, *row in zip(FEATURES, *columns.values(), strict=True)]
    print_table(["seconds", *columns], rows)
    print_table(["command", "seconds"], [["`nova --help`", f"{best_of(3, run, NOVA, '--help'):.2f}"]])
