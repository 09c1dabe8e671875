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

from nova_napari import workspace
from nova_napari.dock import show_panel
from nova_napari.layers.markers import CANDIDATES

image, labels, folder = map(Path, sys.argv[1:])
workspace.user_data_path = lambda *_, **__: folder
panel = show_panel(viewer := napari.Viewer())
controller, jobs = panel.controller, panel.controller.jobs
failures: list[str] = []
jobs.reported.connect(lambda event: failures.append(event.message) if event.state == "failed" else None)


def is_idle() -> bool:
    QTest.qWait(2)  # A job's last event may still be on its way.
    return not (jobs.viewing.jobs or jobs.training.jobs or jobs.errands.jobs) and controller.canvas.is_drawn


def timed(action: Callable[[], object], *ends: Callable[[], bool]) -> list[float]:
    start, times = time.perf_counter(), []
    action()
    for has_ended in ends or [lambda: is_idle() and is_idle()]:
        while not has_ended():
            QTest.qWait(2)
        times.append(time.perf_counter() - start)
    return times


def job(task: str, **arguments: object) -> list[float]:
    return timed(lambda: jobs.submit(controller.project, task, **arguments))


def queue() -> list[float]:
    return timed(lambda: panel.reviewer.step(len(panel.reviewer.questions) + 1))


times = timed(
    lambda: controller.open_files([image]), lambda: True, lambda: CANDIDATES in controller.overlays.marked, is_idle
)
times += job("import_labels", file=str(labels), on_show=1) + queue() + queue() + job("retrain")
times += job("export", folder=str(folder / "out"), format="fits", model_only=False, combined=False)
times += job("completeness", image=1, folder=str(folder / "out"))
assert not failures, failures
print(json.dumps(times))
viewer.window.remove_dock_widget(panel)
viewer.close()
