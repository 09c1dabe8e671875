"""Go through the tutorial on the sample with simulated clicks, and save its pictures. Run it by scripts/pictures."""

import os
import tempfile
from pathlib import Path

os.environ["NAPARI_CONFIG"] = ""
import numpy as np
from PIL import Image, ImageQt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from nova_engine import Verdict
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_napari import app, workspace
from nova_napari.dock import NovaDock
from nova_napari.layers.markers import SEP_ONLY
from nova_napari.notices import inform
from nova_napari.paging import Contents
from nova_napari.widgets.training import RetrainSection

FOLDER = Path(__file__).parent
CLICKS = 8
ANIMATION_WIDTH, FRAME_MS = 1024, 1800


def settle(panel: NovaDock) -> None:
    controller = panel.controller
    for _ in range(3):
        QTest.qWait(200)
        while (
            controller.jobs.under_way()
            or not controller.canvas.is_drawn
            or panel.reviewer.classifying.is_busy
            or panel.reviewer.queue.is_busy
        ):
            QTest.qWait(100)


def take(panel: NovaDock, name: str = "") -> Image.Image:
    settle(panel)
    picture = ImageQt.fromqpixmap(QApplication.primaryScreen().grabWindow(0)).convert("RGB")
    if name:
        picture.quantize(256, Image.Quantize.FASTOCTREE).save(FOLDER / f"{name}.png", optimize=True)
    return picture


def correct(panel: NovaDock) -> None:
    """Mark the brightest places in view that only SEP has found, and reject the faintest detections."""
    controller = panel.controller

    def by_brightness(ellipses: Ellipses) -> Floats:
        seen = ellipses[controller.canvas.view.within(ellipses, 0.85)]
        return seen.centres[np.argsort(seen.values_in(controller.frame.pixels))]

    for x, y in by_brightness(controller.overlays.marked[SEP_ONLY])[-CLICKS:]:
        panel.editor.click(x, y, Verdict.SOURCE, 1)
    for x, y in by_brightness(controller.overlays.listed)[:CLICKS]:
        panel.editor.click(x, y, Verdict.REJECT, 1)


def main() -> None:
    viewer, panel = app.open_window([])
    viewer.window.set_geometry(0, 0, 1366, 768)
    controller = panel.controller
    frames = [take(panel, "detected")]
    controller.canvas.toggle_overlays()
    frames.insert(0, take(panel))
    controller.canvas.toggle_overlays()
    inform("")
    correct(panel)
    frames.append(take(panel, "labelled"))
    place = controller.canvas.view.state()

    learn = panel.section(RetrainSection)
    learn.retrain.native.click()
    settle(panel)
    if learn.see_changes.native.isVisible():
        learn.see_changes.native.click()
    controller.canvas.view.look_at(*place)
    inform("")
    frames.append(take(panel, "retrained"))
    size = ANIMATION_WIDTH, ANIMATION_WIDTH * frames[0].height // frames[0].width
    first, *rest = (
        frame.resize(size, Image.Resampling.LANCZOS).quantize(256, Image.Quantize.FASTOCTREE) for frame in frames
    )
    first.save(FOLDER / "loop.gif", save_all=True, append_images=rest, duration=FRAME_MS, loop=0)
    controller.overlays.compare_with(None)

    panel.toggle_browser()
    settle(panel)
    listed = controller.overlays.listed[controller.canvas.view.within(controller.overlays.listed, 0.6)]
    panel.editor.inspect(listed[[np.argsort(listed.size)[-2]]])
    panel.tab("Source")
    take(panel, "table")
    panel.toggle_browser()
    panel.tab("Measure")
    take(panel, "measure")
    panel.reviewer.step(1)
    take(panel, "review")
    panel.editor.select_sources(listed[np.argsort(-listed.size)])
    panel.reviewer.page.show(Contents.SELECTION)
    take(panel, "gallery")
    controller.close()
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        workspace.user_data_path = lambda *_, **__: Path(home)
        main()
