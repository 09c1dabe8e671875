"""The controls of what the canvas shows, and of how SEP finds its candidates."""

from typing import Any

from qtpy.QtWidgets import QLabel, QLineEdit, QSpinBox

from nova_engine.detection.candidates import SEP_PRESETS, SepSettings
from nova_engine.display.coordinates import parse_place
from nova_engine.display.quadrants import Quadrant
from nova_engine.jobs.images import FitImage
from nova_napari import stepping
from nova_napari.gestures import HELP
from nova_napari.layers.display import Display
from nova_napari.layers.stack import OTHER_FRAME
from nova_napari.notices import refusals_shown
from nova_napari.widgets.forms import SettingsForm
from nova_napari.widgets.header import HeaderViewer
from nova_napari.widgets.section import Parts, Section, button, check_box, combo_box, enable

_PICTURES = {"The image": "", "The fitted sources": "model", "What the fit leaves": "residual", "The sky": "sky"}
_GO_TO_ZOOM = 4.0
_SEP_OPTIONS: dict[str, dict[str, Any]] = {
    "threshold": {"label": "Threshold (sky sigmas)", "step": 0.1},
    "minimum_area": {"label": "Smallest area (px)"},
    "contrast": {"label": "Deblending contrast", "step": 0.0001},
    "median": {"label": "Median filter first"},
}


class DisplaySection(Section):
    """Chooses what the canvas shows, and how it is stretched and turned."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        controller, picture = self.controller, self.controller.picture
        self.shown = combo_box(list(_PICTURES.items()), self._show_picture)
        self.form = SettingsForm(Display, picture.set_display, {"smoothing": {"step": 0.5}})
        self.reset = button("Reset the contrast", picture.set_display)
        self.blink = button("", lambda: stepping.toggle_blink(controller))
        self.quadrant = combo_box([(quadrant.value, quadrant) for quadrant in Quadrant], controller.show_quadrant)
        self.done = check_box("I have finished this part", lambda _: controller.toggle_done())
        self.add_row("Show", self.shown)
        self.add_row(self.form.container)
        self.add_row(self.quadrant, self.done)
        self.add_row(self.reset, self.blink)
        for signal in (picture.changed, controller.canvas.changed):
            self.follow(signal)

    def refresh(self) -> None:
        controller, picture = self.controller, self.controller.picture
        self.form.show(picture.display)
        self.shown.value = picture.substitute[0] if picture.substitute else ""
        self.quadrant.value = picture.quadrant
        self.done.value = bool(controller.image and controller.image.is_done(picture.quadrant))
        self.blink.text = "Stop blinking" if OTHER_FRAME in controller.canvas.blinking else "Blink with the next image"
        alone = None if len(controller.images) > 1 else "Open another image of the same sky first."
        waiting = None if controller.overlays.detections else "Wait for the detections."
        no_wcs = None if controller.frame and controller.frame.wcs else "This image has no WCS."
        enable(self.shown, self.no_image or waiting, "The image, or the model, residual or sky of the fit to it")
        enable(self.form.fields["north_up"], no_wcs, "Turn the image. Positions stay those of the file.")
        enable(self.reset, self.no_image, "Right-drag on the image to change the brightness and the contrast")
        enable(self.blink, self.no_image or alone, "The two are lined up on the sky (B)")
        enable(self.quadrant, self.no_image, "The part of the frame on show (Q)")
        enable(self.done, self.no_image, "A note to yourself, which the list of images shows (Shift+Q)")

    def _show_picture(self, name: str) -> None:
        picture, frame = self.controller.picture, self.controller.frame
        if not name:
            picture.show_instead(None)
            return
        job = FitImage(self.project, self.image.id, name)  # type: ignore[arg-type]
        self.submit(job, lambda pixels: picture.show_instead((name, pixels)) if picture.frame is frame else None)


class PlaceSection(Section):
    """Going to a coordinate, to the header, or to another part of the file."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        controller = self.controller
        self.system = combo_box([("RA, Dec", True), ("x, y", False)], lambda _: self.refresh())
        self.place = QLineEdit()
        self.place.returnPressed.connect(self._go_to)
        self.header = button("Header…", self._show_header)
        self.hdu = combo_box([], lambda hdu: controller.open_part(hdu, 0))
        self.plane = QSpinBox()
        self.plane.setPrefix("plane ")
        self.plane.editingFinished.connect(self._open_plane)
        self.add_row("Go to", self.system, self.place)
        self.add_row(self.header, self.hdu, self.plane)
        self._frame: object = None

    def refresh(self) -> None:
        frame = self.controller.frame
        if frame is not self._frame:
            self._frame = frame
            self.system.value = bool(frame and frame.wcs)
            self.hdu.choices = [(f"HDU {index} {name}", index) for index, name in frame.hdus] if frame else []
            if frame:
                self.plane.setSpecialValueText("all colours" if frame.averaged else "")
                self.plane.setRange(0 if frame.averaged else 1, frame.planes)
                self.plane.setValue(0 if frame.averaged else frame.plane + 1)
                if frame.hdus:
                    self.hdu.value = frame.hdu
        self.place.setPlaceholderText("13:29:52.7 +47:11:43" if self.system.value else "120.5 340")
        self.hdu.native.setVisible(bool(frame and len(frame.hdus) > 1))
        self.plane.setVisible(bool(frame and frame.planes > 1))
        enable(self.system, None if frame and frame.wcs else "This image has no WCS.", "ICRS, or pixels from 1")
        enable(self.place, self.no_image, "Type a position and press Enter. RA and Dec may also be in degrees.")
        enable(self.header, self.no_image, "Read and search the FITS header")

    @refusals_shown()
    def _go_to(self) -> None:
        if frame := self.controller.frame:
            x, y = parse_place(frame, self.place.text(), self.system.value)
            self.controller.reveal(x, y, max(self.controller.canvas.view.zoom, _GO_TO_ZOOM))
            self.editor.inspect_at(x, y)

    def _show_header(self) -> None:
        if frame := self.controller.frame:
            HeaderViewer(self, frame).show()

    def _open_plane(self) -> None:
        if (frame := self.controller.frame) and self.plane.value() not in (0, 0 if frame.averaged else frame.plane + 1):
            self.controller.open_part(frame.hdu, self.plane.value() - 1)


class SepSection(Section):
    """Sets the threshold and the deblending of SEP's candidates."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        titles = {"SExtractor": "SExtractor's defaults", "paper": "Strict: 5 sigma, 20 px"}
        self.preset = combo_box([*((titles[name], name) for name in SEP_PRESETS), ("Your own", "")], self._use_preset)
        self.form = SettingsForm(SepSettings, lambda **sep: self.controller.change_settings(sep=sep), _SEP_OPTIONS)
        self.add_row(self.preset)
        self.add_row(self.form.container)

    def refresh(self) -> None:
        analysis = self.controller.overlays.analysis
        settings = analysis.settings.sep if analysis else SepSettings()
        self.preset.value = next((name for name, preset in SEP_PRESETS.items() if preset == settings), "")
        self.form.show(settings)
        enable(self.preset, self.no_image, "How SEP finds its candidates. Your labels stay as they are.")

    def _use_preset(self, name: str) -> None:
        if name:
            self.controller.change_settings(sep=SEP_PRESETS[name].model_dump())


class KeysSection(Section):
    """Lists the mouse gestures and the keys."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        rows = "".join(f"<tr><td><b>{keys}</b>&nbsp;</td><td>{action}</td></tr>" for keys, action in HELP.items())
        self.add_row(table := QLabel(f"<table style='font-size: 11px'>{rows}</table>"))
        table.setWordWrap(True)
