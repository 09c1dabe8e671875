"""Retrain with its report, and the project's models."""

from functools import partial
from html import escape
from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QLabel

from nova_engine.jobs.job import Lane
from nova_engine.jobs.training import Devices, ImportModel, ListDevices, Retrain
from nova_engine.project.models import ModelRecord
from nova_engine.project.retrain_report import RetrainReport
from nova_napari.controller import Controller
from nova_napari.layers.markers import DETECTIONS, GAINED, LOST
from nova_napari.notices import inform
from nova_napari.widgets.plots import still_plot
from nova_napari.widgets.section import (
    FileMode,
    MenuButton,
    Parts,
    Section,
    button,
    check_box,
    combo_box,
    enable,
    note,
)

_MODEL_FILES = "Nova models (*.safetensors)"
_PLOT_HEIGHT = 110
_AUTOMATIC = "auto"


def compare(controller: Controller, model: int | None) -> None:
    """Show what the model in use has gained and lost against another one, or with None stop."""
    for marker in (GAINED, LOST):
        controller.canvas.set_visible(marker.name, True)
    controller.overlays.compare_with(model)


class RetrainSection(Section):
    """Starts a Retrain, and shows the report of the last one."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.thorough = check_box("Train for longer")
        self.retrain = button("Retrain", lambda: self.submit(Retrain(self.project, self.thorough.value)))
        self.report, self.changes = QLabel(), note()
        self.report.setWordWrap(True)
        self.see_changes = button("", self._toggle_changes)
        self.plot = still_plot("training step", "loss")
        self.plot.setFixedHeight(_PLOT_HEIGHT)
        self.losses = self.plot.plot(pen=DETECTIONS.colour)
        self.add_row(self.retrain, self.thorough)
        for widget in (self.report, self.see_changes, self.changes, self.plot):
            self.add_row(widget)
        self._record: ModelRecord | None = None
        self._report: RetrainReport | None = None
        self.follow(self.controller.jobs.started_or_ended)

    def refresh(self) -> None:
        project, overlays = self.controller.project, self.controller.overlays
        has_labels = project and project.labels.teaching_images(limit=1)
        unlabelled = None if has_labels else "Mark a source or reject a detection first."
        busy = "Training is under way." if self.controller.jobs.under_way(Lane.TRAINING) else None
        enable(self.retrain, busy or unlabelled, "Learn from the labels on all the project's images")
        enable(self.thorough, unlabelled, "This helps with hundreds of labels")
        if (record := project.models.history()[-1] if project else None) != self._record:
            self._show_report(record)
        comparing = overlays.compared_with is not None
        self.see_changes.text = "Hide the gains and losses" if comparing else "Show the sources gained and lost"
        self.see_changes.native.setVisible(comparing or bool(self._report and record and not record.retired))
        self.changes.setVisible(comparing)
        gained, lost = (
            f"{len(overlays.marked[kind]):,}" if kind in overlays.marked else "…" for kind in (GAINED, LOST)
        )
        self.changes.setText(f"On this image, {gained} gained ({GAINED.symbol}) and {lost} lost ({LOST.symbol}).")

    def _show_report(self, record: ModelRecord | None) -> None:
        self._record, self._report = record, record.report() if record else None
        if report := self._report:
            self.report.setText(f"<b>{escape(report.headline)}</b><br>{escape(' '.join(report.details))}")
            self.losses.setData(np.array(report.losses))
        else:
            about = "Retrain adapts the model to your marks and rejections. You can go on working while it runs."
            self.report.setText(f"<p>{escape(record.summary if record and record.summary else about)}</p>")
        self.plot.setVisible(bool(report and report.losses))

    def _toggle_changes(self) -> None:
        controller, report = self.controller, self._report
        if controller.overlays.compared_with is not None or not report:
            compare(controller, None)
            return
        if report.most_changed_image in {image.id for image in controller.images} - {self.image.id}:
            controller.show_image(report.most_changed_image, partial(compare, controller, report.compared_with))
        else:
            controller.canvas.view.fit()
            compare(controller, report.compared_with)


class ModelsSection(Section):
    """Chooses, imports and exports the project's models, and chooses the device."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.in_use, self.base = combo_box([], self._use), combo_box([], self._set_base)
        self.against = combo_box([], lambda model: compare(self.controller, None if model < 0 else model))
        self.device = combo_box([], self._choose_device)
        self.roll_back = button("Go back one model", self._roll_back)
        self.files = MenuButton(
            "Model file",
            lambda: {
                "Import a model…": lambda: self.ask_for_path(
                    "Import", FileMode.ExistingFile, self._import, _MODEL_FILES
                ),
                "Export the model in use…": lambda: self.ask_for_path(
                    "Export the model", FileMode.AnyFile, self._export, _MODEL_FILES
                ),
            },
        )
        self.clumps = check_box(
            "List the clumps of large galaxies", lambda on: self.controller.change_settings(clumps=on)
        )
        self.ellipses = check_box("Show the ellipses fitted to my marks", self.controller.overlays.generate_ellipses)
        self.add_form(
            {"Detect with": self.in_use, "Retrain from": self.base, "Compare with": self.against, "Run on": self.device}
        )
        self.add_row(self.roll_back, self.files)
        self.add_row(self.clumps)
        self.add_row(self.ellipses)
        self._listed: list[Path] = []
        self._devices: Devices | None = None

    def refresh(self) -> None:
        if not (project := self.controller.project):
            return
        history, compared = project.models.history(), self.controller.overlays.compared_with
        if (listed := [record.path for record in history]) != self._listed:
            self._listed = listed
            self.in_use.choices = self.base.choices = [(record.title, record.number) for record in history]
            self.against.choices = [("no other model", -1), *((record.title, record.number) for record in history)]
        self.in_use.value, self.base.value = project.models.in_use().number, project.models.base().number
        self.against.value = -1 if compared is None else compared
        self._show_devices((settings := project.settings.get()).device)
        self.clumps.value = settings.clumps
        one_model = None if len(history) > 1 else "The project has only the bundled model."
        enable(self.in_use, one_model, "The model that finds the sources")
        enable(self.base, one_model, "Each Retrain starts afresh from this model, with all your labels")
        enable(self.against, one_model, "Mark the sources that the model in use has gained and lost against this one")
        enable(self.roll_back, None if self.in_use.value else "The bundled model is in use.", "Undo the last Retrain")
        enable(self.device, None, "Where the model runs and is trained")
        enable(self.clumps, self.no_image, "Otherwise their light counts as their galaxy's")
        enable(self.ellipses, self.no_image, "Retrain learns these shapes. Ctrl-click one to correct it.")

    def _show_devices(self, chosen: str) -> None:
        """List the devices. Finding them loads torch in a worker, so it waits until the list is first in sight."""
        if (found := self._devices) is None:
            self._devices = found = Devices({}, "")
            self.submit(ListDevices(self.project), self._take_devices)
        best = found.descriptions.get(found.automatic)
        names = {chosen: chosen} | {_AUTOMATIC: f"automatic: {best}" if best else "automatic"}
        choices = [(title, name) for name, title in (names | found.descriptions).items()]
        if [(self.device.native.itemText(i), name) for i, name in enumerate(self.device.choices)] != choices:
            self.device.choices = []
            self.device.choices = choices
        self.device.value = chosen

    def _take_devices(self, devices: Devices) -> None:
        self._devices = devices
        self.refresh()

    def _choose_device(self, name: str) -> None:
        self.project.settings.change(device=name)

    def _set_base(self, number: int) -> None:
        self.project.models.set_base(number)

    def _use(self, number: int) -> None:
        self.project.models.use(number)
        self._on_new_model()

    def _roll_back(self) -> None:
        self.project.models.roll_back()
        self._on_new_model()

    def _on_new_model(self) -> None:
        self.controller.overlays.compared_with = None
        self.controller.reload_results()

    def _export(self, file: Path) -> None:
        self.project.models.export(file := file.with_suffix(".safetensors"))
        inform(f"Wrote {file.name}.")

    def _import(self, file: Path) -> None:
        self.submit(ImportModel(self.project, file))
