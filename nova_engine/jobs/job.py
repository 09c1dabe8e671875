"""The base class of jobs, and the events by which a worker reports on them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Any, ClassVar

from nova_engine.progress import Notify, Progress
from nova_engine.project.project import Project


class Lane(Enum):
    """The worker that runs a job. There are several, so that neither training nor an export holds up the user."""

    VIEW = auto()
    """Serves the image on show. Such a job is dropped if the user moves on before it has started."""
    TRAINING = auto()
    LABELS = auto()
    """Stores many labels. The project's database is locked meanwhile."""
    GENERAL = auto()


class Changes(Flag):
    """The parts of a project that a job may change, and that the panel therefore reads again when it has ended."""

    NOTHING = 0
    IMAGES = auto()
    LABELS = auto()
    MODEL = auto()


@dataclass(frozen=True, eq=False)
class Job[Result](ABC):
    """A piece of slow work on a project.

    To define a job, subclass this as a frozen dataclass whose fields are its arguments, and write `run`. The job and
    its result are pickled between the two processes. The window imports the job's module, so `run` itself must import
    anything that needs torch. A job that equals one already waiting is not run twice; declare a job that holds arrays
    with `eq=False`.
    """

    title: ClassVar[str] = "Working"
    """What the panel shows until the job first reports its progress."""
    lane: ClassVar[Lane] = Lane.GENERAL
    changes: ClassVar[Changes] = Changes.NOTHING

    project: Project

    @abstractmethod
    def run(self, progress: Progress, notify: Notify) -> Result:
        """Do the work, in the worker's process."""

    def describe(self, result: Result) -> str:
        """Return the sentence that tells the user of the result, or nothing if the result shows elsewhere."""
        return ""


@dataclass(frozen=True)
class Progressed:
    """The job has got this far."""

    share: float
    """The part of the work that is done, from 0 to 1."""
    message: str


@dataclass(frozen=True)
class Noticed:
    """The job has something to tell the user, and goes on."""

    message: str


@dataclass(frozen=True)
class Finished:
    """The job has ended with a result."""

    result: Any


@dataclass(frozen=True)
class Failed:
    """The job has ended with an error, which the message explains."""

    message: str


@dataclass(frozen=True)
class Cancelled:
    """The user has stopped the job."""


Outcome = Finished | Failed | Cancelled
"""Every job ends in exactly one of these."""
Event = Progressed | Noticed | Outcome
