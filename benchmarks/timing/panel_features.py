"""The panel's column of `features`, as JSON: the seconds from each action until its result is drawn.

The longest stall of the window during each goes to the standard error stream.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["NAPARI_CONFIG"] = ""
from nova_engine.jobs.catalogs import ExportCatalogs, MeasureCompleteness
from nova_engine.jobs.images import FitImage
from nova_engine.jobs.job import Failed, Job
from nova_engine.jobs.measure import MeasureAllImages
from nova_engine.jobs.projects import ImportLabels
from nova_engine.jobs.training import Retrain
from nova_napari import app, workspace
from nova_napari.layers.markers import CANDIDATES
from nova_napari.paging import Contents
from timing.viewer import Stopwatch

image, labels, folder = map(Path, sys.argv[1:])
workspace.user_data_path = lambda *_, **__: folder
viewer, panel = app.open_window([image])
controller, jobs, watch = panel.controller, panel.controller.jobs, Stopwatch(panel)
times: list[float] = []
failures: list[str] = []
jobs.reported.connect(lambda _job, event: failures.append(event.message) if isinstance(event, Failed) else None)


def measure(name: str, action: Callable[[], object], start: float = 0, until: Callable[[], bool] | None = None) -> None:
    start = start or time.perf_counter()
    clock, thread = watch.watch(action, until)
    times.append(watch.ended - start)
    print(f"{image.name}, {name}: longest stall {clock:.0f} ms, {thread:.0f} on the window's thread", file=sys.stderr)


def measure_job(job: Job[object]) -> None:
    measure(job.title.lower(), partial(jobs.submit, job))


opened = time.perf_counter()
measure("opening", lambda: None, opened, lambda: controller.frame is not None)
measure("candidates", lambda: None, opened, lambda: CANDIDATES in controller.overlays.marked or bool(failures))
measure("detecting", lambda: None, opened, lambda: bool(controller.overlays.listed or failures))
watch.watch(lambda: None)
project = controller.project
measure_job(ImportLabels(project, 1, labels))
for name in ("the queue", "the queue again"):
    measure(name, lambda: panel.reviewer.step(len(panel.reviewer.questions) + 1))
watch.watch(partial(panel.editor.inspect, controller.overlays.listed[:1]))
measure("giving a class", partial(controller.keys.press, "2"))
measure("the gallery of look-alikes", partial(panel.reviewer.page.show, Contents.SIMILAR))
measure(
    "the residual",
    partial(
        jobs.submit,
        FitImage(project, 1, "residual"),
        lambda pixels: controller.picture.show_instead(("residual", pixels)),
    ),
)
measure_job(MeasureAllImages(project, 1))
measure_job(Retrain(project))
measure_job(ExportCatalogs(project, folder / "out"))
measure_job(MeasureCompleteness(project, 1, folder / "out"))
assert not failures, failures
print(json.dumps(times))
controller.close()
viewer.close()
