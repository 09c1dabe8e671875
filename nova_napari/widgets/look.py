"""The tab for the display, the part of the file, SEP's settings and the keys."""

from typing import Any, get_args

from magicgui.widgets import FloatSpinBox, SpinBox
from qtpy.QtWidgets import QLabel

from nova_engine.detection.candidates import SEP_PRESETS, SepSettings
from nova_napari.gestures import KEYS
from nova_napari.layers.display import Display
from nova_napari.layers.stack import HEATMAP
from nova_napari.widgets.section import Parts, Section, check_box, combo_box, enable


class LookTab(Section):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        controller = self.controller
        stretches = [(name, name) for name in get_args(Display.model_fields["stretch"].annotation)]
        self.stretch = combo_box(stretches, lambda name: controller.set_display(stretch=name))
        self.inverted = check_box("Invert", lambda on: controller.set_display(inverted=on))
        self.per_quadrant = check_box("Limits by quadrant", lambda on: controller.set_display(per_quadrant=on))
        self.blink = check_box("Blink heatmap", lambda on: controller.canvas.blink((HEATMAP,) * on))
        self.hdu = combo_box([], lambda hdu: controller.open_part(hdu, 0))
        self.plane = SpinBox(min=1)
        self.plane.native.editingFinished.connect(self._open_plane)
        self.preset = combo_box([*((name, name) for name in SEP_PRESETS), ("your own", "")], self._use_preset)
        self.sep: dict[str, Any] = {
            "threshold": FloatSpinBox(min=0.3, max=1000, step=0.1, value=1.5),
            "minimum_area": SpinBox(min=1, max=10_000),
            "contrast": FloatSpinBox(min=0, max=1, step=0.0001),
            "median": check_box("Median", lambda _: self._apply_sep()),
        }
        for name in list(self.sep)[:3]:
            self.sep[name].native.editingFinished.connect(self._apply_sep)
        self.add_row(self.stretch, self.inverted)
        self.add_row(self.per_quadrant, self.blink)
        self.add_row("HDU", self.hdu, "Plane", self.plane)
        self.add_row("<b>SEP</b>", self.preset, self.sep["median"])
        self.add_row("Sigmas", self.sep["threshold"], "Area", self.sep["minimum_area"])
        self.add_row("Deblending contrast", self.sep["contrast"])
        rows = "".join(f"<tr><td><b>{keys}</b>&nbsp;&nbsp;</td><td>{action}</td></tr>" for keys, action in KEYS.items())
        self.add_row(QLabel(f"<table style='font-size: 11px'>{rows}</table>"))
        self.follow(controller.canvas.changed)

    def refresh(self) -> None:
        controller, frame = self.controller, self.controller.frame
        self.stretch.value = controller.display.stretch
        self.inverted.value = controller.display.inverted
        self.per_quadrant.value = controller.display.per_quadrant
        self.blink.value = HEATMAP in controller.canvas.blinking
        self.hdu.choices = [(f"{index} {name}", index) for index, name in frame.hdus] if frame else []
        if frame:
            self.plane.max, self.plane.value = frame.planes, frame.plane + 1
            if frame.hdus:
                self.hdu.value = frame.hdu
        enable(self.blink, self.no_image, "Shift+H")
        enable(
            self.hdu,
            self.no_image or (None if frame and len(frame.hdus) > 1 else "This file holds one image."),
            "Show another image of this file",
        )
        enable(
            self.plane,
            self.no_image or (None if frame and frame.planes > 1 else "This image is no cube."),
            "Type a plane, and press Enter",
        )
        settings = controller.project.settings.get().sep if controller.project else SepSettings()
        self.preset.value = next((name for name, preset in SEP_PRESETS.items() if preset == settings), "")
        for name, control in self.sep.items():
            if not control.native.hasFocus():
                control.value = getattr(settings, name)
        for control in (self.preset, *self.sep.values()):
            enable(control, self.no_image, "How SEP finds its candidates. Your labels stay as they are.")

    def _open_plane(self) -> None:
        if (frame := self.controller.frame) and self.plane.value != frame.plane + 1:
            self.controller.open_part(frame.hdu, self.plane.value - 1)

    def _use_preset(self, name: str) -> None:
        if name:
            self.controller.change_settings(sep=SEP_PRESETS[name].model_dump())

    def _apply_sep(self) -> None:
        self.controller.change_settings(sep={name: control.value for name, control in self.sep.items()})
