"""Go through the tutorial on the sample with simulated clicks, and save its pictures. Run it by scripts/pictures."""

import os
import tempfile
import time
from pathlib import Path

os.environ["NAPARI_CONFIG"] = ""
import numpy as np
from PIL import Image, ImageQt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from nova_engine import Verdict
from nova_engine.geometry.ellipses import Ellipses, Mask
from nova_engine.geometry.matching import strongest
from nova_napari import app, workspace
from nova_napari.dock import NovaDock
from nova_napari.layers.markers import SEP_ONLY
from nova_napari.notices import inform
from nova_napari.paging import Contents
from nova_napari.widgets.training import RetrainSection

FOLDER = Path(__file__).parent
CLICKS = {Verdict.SOURCE: 15, Verdict.REJECT: 40}
SMALL, LARGE = 1.6, 2.4
"""Sigmas in pixels. The simulated user is sure of a source's kind only outside this range."""
APART = 8
"""In pixels. Of two sources that are closer, only the larger is clicked."""
ANIMATION_WIDTH, FRAME_MS = 1024, 1800


def settle(panel: NovaDock) -> None:
    for _ in range(3):
        QTest.qWait(200)
        while panel.is_busy:
            time.sleep(0.02)  # Qt's own wait would keep the panel's threads from running.
            QTest.qWait(0)


def take(panel: NovaDock, name: str = "") -> Image.Image:
    settle(panel)
    picture = ImageQt.fromqpixmap(QApplication.primaryScreen().grabWindow(0)).convert("RGB")
    if name:
        picture.quantize(256, Image.Quantize.FASTOCTREE).save(FOLDER / f"{name}.png", optimize=True)
    return picture


def is_wanted(sources: Ellipses) -> Mask:
    return sources.size > LARGE


def teach(panel: NovaDock) -> None:
    """Click as a user would who wants only the large sources: mark some in view, and reject some small sources."""
    listed = panel.controller.overlays.listed
    seen = listed[panel.controller.canvas.view.within(listed, 0.9)]
    seen = seen[strongest(seen.grown(1, APART), seen.size)]
    seen = seen[np.random.default_rng(0).permutation(len(seen))]
    for verdict, chosen in ((Verdict.SOURCE, seen[is_wanted(seen)]), (Verdict.REJECT, seen[seen.size < SMALL])):
        for x, y in chosen.centres[: CLICKS[verdict]]:
            panel.editor.click(x, y, verdict, 1)


def describe(listed: Ellipses) -> str:
    return f"{np.sum(is_wanted(listed))} large and {np.sum(listed.size < SMALL)} small sources among {len(listed)}"


def main() -> None:
    viewer, panel = app.open_window([])
    viewer.window.set_geometry(0, 0, 1366, 768)
    controller = panel.controller
    frames = [take(panel, "detected")]
    controller.canvas.toggle_overlays()
    frames.insert(0, take(panel))
    controller.canvas.toggle_overlays()
    inform("")
    before = controller.overlays.listed
    teach(panel)
    frames.append(take(panel, "labelled"))

    learn = panel.section(RetrainSection)
    learn.retrain.native.click()
    settle(panel)
    if not controller.project.models.in_use().number:
        raise SystemExit(f"The pictures are meant to show a Retrain that helps, but: {learn.report.text()}")
    controller.canvas.set_visible(SEP_ONLY.name, False)
    print(f"Before Retrain: {describe(before)}. After it: {describe(controller.overlays.detections.accepted)}.")
    inform("")
    frames.append(take(panel, "retrained"))
    size = ANIMATION_WIDTH, ANIMATION_WIDTH * frames[0].height // frames[0].width
    first, *rest = (
        frame.resize(size, Image.Resampling.LANCZOS).quantize(256, Image.Quantize.FASTOCTREE) for frame in frames
    )
    first.save(FOLDER / "loop.gif", save_all=True, append_images=rest, duration=FRAME_MS, loop=0)
    controller.project.models.roll_back()
    while controller.project.labels.undo():
        pass
    controller.canvas.set_visible(SEP_ONLY.name, True)
    controller.reload_results()

    panel.toggle_browser()
    settle(panel)
    listed = controller.overlays.listed[controller.canvas.view.within(controller.overlays.listed, 0.6)]
    panel.editor.inspect(listed[[np.argsort(listed.size)[-1]]])
    panel.tab("Source")
    take(panel, "table")
    panel.toggle_browser()
    panel.tab("Measure")
    take(panel, "measure")
    panel.reviewer.step(1)
    take(panel, "review")
    panel.reviewer.page.show(Contents.QUEUE)
    take(panel, "gallery")
    controller.close()
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        workspace.user_data_path = lambda *_, **__: Path(home)
        main()
