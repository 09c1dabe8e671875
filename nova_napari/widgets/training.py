"""The tab for Retrain and the project's models."""

from pathlib import Path

from napari.utils.notifications import show_info
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLabel

from nova_engine.jobs.job import Lane
from nova_engine.jobs.training import ImportModel, Retrain
from nova_engine.project.models import ModelStore
from nova_napari.layers.markers import GAINED, LOST
from nova_napari.widgets.section import FileMode, Parts, Section, button, check_box, combo_box, enable, note

_MODEL_FILES, _PLOT_WIDTH = "Nova models (*.safetensors)", 270


class LearnTab(Section):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.thorough = check_box("Thorough")
        self.retrain = button("Retrain", lambda: self.submit(Retrain(self.project, self.thorough.value)))
        self.ellipses = check_box("Show the ellipses made from my clicks", self.controller.overlays.generate_ellipses)
        self.model = combo_box([], lambda _: self._choose())
        self.compare = check_box("Blink against the one in use", lambda _: self._choose())
        self.use = button("Use", self._use)
        self.roll_back = button("Roll back", self._roll_back)
        self.export = button(
            "Export…", lambda: self.ask_for_path("Export the model", FileMode.AnyFile, self._export, _MODEL_FILES)
        )
        self.take_in = button(
            "Import…", lambda: self.ask_for_path("Import a model", FileMode.ExistingFile, self._import, _MODEL_FILES)
        )
        self.in_use, self.summary, self.changes, self.plot = note(), note(), note(), QLabel()
        self.plot.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.add_row(self.ellipses)
        self.add_row(self.retrain, self.thorough)
        self.add_row(self.in_use, self.roll_back)
        self.add_row(self.model, self.use, self.export, self.take_in)
        for widget in (self.compare, self.changes, self.summary, self.plot):
            self.add_row(widget)
        self._listed: object = None
        self.follow(self.controller.jobs.started_or_ended)

    @property
    def _models(self) -> ModelStore:
        assert self.controller.project  # The controls are disabled without one.
        return self.controller.project.models

    def refresh(self) -> None:
        project, overlays = self.controller.project, self.controller.overlays
        unlabelled = (
            None
            if project and project.labels.teaching_images(limit=1)
            else "Mark a source or reject a detection first."
        )
        enable(
            self.retrain,
            "Training is under way." if self.controller.jobs.under_way(Lane.TRAINING) else unlabelled,
            "Learn from all the project's labels",
        )
        enable(self.thorough, unlabelled, "Train four times as long")
        enable(
            self.ellipses,
            self.no_image,
            "Sparse Generation. To correct one, Ctrl-click it and drag its handles in the Table tab.",
        )
        history = project.models.history() if project else []
        if (listed := [record.path for record in history]) != self._listed:
            self._listed = listed
            self.model.choices = [
                (f"Model {record.number}" if record.number else "Bundled", record.number) for record in history
            ]
            self.model.native.setCurrentIndex(len(history) - 1)
        in_use, chosen = (project.models.in_use(), project.models.get(self.model.value)) if project else (None, None)
        same = self.no_image or ("Choose another model than the one in use." if chosen == in_use else None)
        enable(self.use, same, "Use the chosen model")
        enable(
            self.compare,
            None if overlays.compared_with is not None else same,
            "Show what the model in use has gained and lost",
        )
        enable(
            self.roll_back,
            None if in_use and in_use.number else "The bundled model is in use.",
            "Go back to the previous model",
        )
        for control, purpose in (
            (self.model, "The project's models"),
            (self.export, "Save the chosen model as a file"),
            (self.take_in, "Use a model from a file"),
        ):
            enable(control, self.no_image, purpose)
        self.compare.value = overlays.compared_with is not None
        gained, lost = (len(overlays.marked.get(marker) or ()) for marker in (GAINED, LOST))
        self.changes.setText(f"{GAINED.symbol} {gained} gained and {LOST.symbol} {lost} lost on this image")
        self.changes.setVisible(self.compare.value)
        self.in_use.setText(f"Using {in_use.title}." if in_use else "")
        self.summary.setText(chosen.summary if chosen else "")
        picture = QPixmap(str(chosen.plot)) if chosen and chosen.number else QPixmap()
        self.plot.setPixmap(
            picture
            if picture.isNull()
            else picture.scaledToWidth(_PLOT_WIDTH, Qt.TransformationMode.SmoothTransformation)
        )

    def _choose(self) -> None:
        comparing = self.compare.value and self.model.value != self._models.in_use().number
        self.controller.overlays.compare_with(self.model.value if comparing else None)
        self.controller.canvas.blink((GAINED.name, LOST.name) * comparing)

    def _use(self) -> None:
        self._models.use(self.model.value)
        self._model_changed()

    def _roll_back(self) -> None:
        self._models.roll_back()
        self._model_changed()

    def _model_changed(self) -> None:
        self.compare.value = False
        self._choose()
        self.controller.reload_results()

    def _export(self, file: Path) -> None:
        self._models.export(file := file.with_suffix(".safetensors"), self.model.value)
        show_info(f"Wrote {file.name}.")

    def _import(self, file: Path) -> None:
        self.submit(ImportModel(self.project, file))
