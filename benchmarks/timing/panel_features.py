"""The panel's column of `features`, as JSON: the seconds from each action until its result is drawn."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

os.environ["NAPARI_CONFIG"] = ""
import napari
from qtpy.QtTest import QTest

from nova_engine.jobs.catalogs import ExportCatalogs, MeasureCompleteness
from nova_engine.jobs.job import Failed, Job
from nova_engine.jobs.projects import ImportLabels
from nova_engine.jobs.training import Retrain
from nova_napari import workspace
from nova_napari.dock import show_panel
from nova_napari.layers.markers import CANDIDATES

image, labels, folder = map(Path, sys.argv[1:])
workspace.user_data_path = lambda *_, **__: folder
panel = show_panel(viewer := napari.Viewer())
controller, jobs = panel.controller, panel.controller.jobs
failures: list[str] = []
jobs.reported.connect(lambda _job, event: failures.append(event.message) if isinstance(event, Failed) else None)


def is_idle() -> bool:
    QTest.qWait(2)
    return not jobs.under_way() and controller.canvas.is_drawn


def timed(action: Callable[[], object], *ends: Callable[[], bool]) -> list[float]:
    start, times = time.perf_counter(), []
    action()
    for has_ended in ends or [lambda: is_idle() and is_idle()]:
        while not has_ended():
            QTest.qWait(2)
        times.append(time.perf_counter() - start)
    return times


def job(kind: Callable[..., Job[object]], *arguments: object) -> list[float]:
    return timed(lambda: jobs.submit(kind(controller.project, *arguments)))


def queue() -> list[float]:
    return timed(lambda: panel.reviewer.step(len(panel.reviewer.questions) + 1))


times = timed(
    lambda: controller.open_files([image]), lambda: True, lambda: CANDIDATES in controller.overlays.marked, is_idle
)
times += job(ImportLabels, 1, labels) + queue() + queue() + job(Retrain)
times += job(ExportCatalogs, folder / "out")
times += job(MeasureCompleteness, 1, folder / "out")
assert not failures, failures
print(json.dumps(times))
viewer.window.remove_dock_widget(panel)
viewer.close()
