"""The jobs that change a project's model, and the one that finds out where a model can run."""

from dataclasses import dataclass
from pathlib import Path

from nova_engine.jobs.job import Changes, Job, Lane
from nova_engine.progress import Notify, Progress
from nova_engine.project.analysis import detector_for


@dataclass(frozen=True)
class Retrain(Job[None]):
    """Learns from the project's labels. The report is stored with the new model, and its summary is notified."""

    title = "Starting to train"
    lane = Lane.TRAINING
    changes = Changes.MODEL

    thorough: bool = False

    def run(self, progress: Progress, notify: Notify) -> None:
        from nova_engine.retraining.retrain import retrain

        retrain(self.project, thorough=self.thorough, progress=progress, notify=notify)


@dataclass(frozen=True)
class ImportModel(Job[None]):
    """Checks a model file, and makes a copy of it the project's model and base."""

    title = "Checking the model"
    changes = Changes.MODEL

    file: Path

    def run(self, progress: Progress, notify: Notify) -> None:
        detector_for(self.file, "cpu")
        self.project.models.take_in(self.file)

    def describe(self, result: None) -> str:
        return f"Imported {self.file.name}. Retrain now starts from it."


@dataclass(frozen=True)
class Devices:
    """The devices that can run a model on this machine."""

    descriptions: dict[str, str]
    """What each one is, by the name that the project's setting `device` takes."""
    automatic: str
    """The name of the one that `auto` chooses."""


@dataclass(frozen=True)
class ListDevices(Job[Devices]):
    """Tries each device, and tells the user if there is a GPU that cannot be used."""

    title = "Looking for a GPU"

    def run(self, progress: Progress, notify: Notify) -> Devices:
        from nova_engine.network.devices import choose_device, describe_device, device_names, kernel_failure

        working = {name: describe_device(name) for name in device_names() if not kernel_failure(name)}
        return Devices(working, choose_device("auto", notify))
