"""Retrain, with its progress and Cancel."""

from pathlib import Path

from magicgui.widgets import ProgressBar

from nova_engine.jobs.worker import Event
from nova_napari.controller import Controller
from nova_napari.widgets.section import Section, button, enable, note


class TrainingSection(Section):
    def __init__(self, controller: Controller) -> None:
        super().__init__("Learn", controller)
        self.retrain, self.cancel = button("Retrain", controller.retrain), button("Cancel", controller.cancel_training)
        self.roll_back = button("Roll back", self._roll_back)
        self.progress, self.status = ProgressBar(min=0, max=100), note()
        self._outcomes: dict[Path, str] = {}
        self.add_row(self.retrain, self.cancel, self.roll_back)
        self.add_row(self.progress)
        self.add_row(self.status)
        controller.job_reported.connect(self._show_job)

    def refresh(self) -> None:
        project, running = self.controller.project, self.controller.is_training
        unlabelled = None if project and project.labels.counts() else "Mark a source or reject a detection first."
        enable(self.retrain, "Training is under way." if running else unlabelled, "Learn from all the project's labels")
        enable(self.cancel, None if running else "No training is under way.", "Stop, and keep the current model")
        trained = len(project.models.trained()) if project else 0
        enable(self.roll_back, None if trained else "The bundled model is in use.", "Go back to the previous model")
        if not running:
            outcome = self._outcomes.get(project.folder, "") if project else ""
            self.progress.value = 0
            self.status.setText(f"{outcome} Using {f'model {trained}' if trained else 'the bundled model'}.".strip())

    def _roll_back(self) -> None:
        self._outcomes.clear()
        self.controller.roll_back()

    def _show_job(self, event: Event) -> None:
        if event.job.task == "retrain":
            self._outcomes[event.job.project] = event.message
            self.progress.value = round(100 * event.share)
            self.status.setText(event.message)
