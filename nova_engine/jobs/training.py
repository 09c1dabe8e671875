"""The jobs that change a project's model."""

from dataclasses import dataclass
from pathlib import Path

from nova_engine.jobs.job import Changes, Job, Lane
from nova_engine.progress import Notify, Progress
from nova_engine.project.analysis import detector_for


@dataclass(frozen=True)
class Retrain(Job[None]):
    title = "Starting to train"
    lane = Lane.TRAINING
    changes = Changes.MODEL

    thorough: bool = False

    def run(self, progress: Progress, notify: Notify) -> None:
        from nova_engine.retraining.retrain import retrain

        retrain(self.project, progress=progress, thorough=self.thorough, notify=notify)


@dataclass(frozen=True)
class ImportModel(Job[None]):
    title = "Checking the model"
    changes = Changes.MODEL

    file: Path

    def run(self, progress: Progress, notify: Notify) -> None:
        detector_for(self.file, "cpu")
        self.project.models.take_in(self.file)

    def describe(self, result: None) -> str:
        return f"Imported {self.file.name}."
