"""Making catalogues for many files. A run that is started again does only what is missing or out of date."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from astropy.table import Table

from nova_engine.catalog.formats import catalog_path, check_not_anothers, recorded_hashes, write_catalog, write_ldac
from nova_engine.catalog.images import image_paths, write_images
from nova_engine.catalog.table import folder_hash, short_hash, stacked
from nova_engine.detection.candidates import SepSettings, sep_candidates
from nova_engine.errors import NovaError, noting_failure
from nova_engine.io.companions import files_beside
from nova_engine.io.files import Hdu, as_frames, frame_name, image_files
from nova_engine.io.frame import Frame
from nova_engine.network.model_paths import model_checksum
from nova_engine.parallel import SMALL_IMAGE_BYTES, in_processes, process_count
from nova_engine.photometry.settings import Photometry
from nova_engine.progress import Notify
from nova_engine.project.analysis import detector_for

if TYPE_CHECKING:
    from nova_engine.classification.classifier import Classifier
    from nova_engine.detection.detector import Detector

READ_AHEAD_BYTES = 200_000_000
"""A larger file is not read while another is worked on, which would double the memory that is needed."""


@dataclass(frozen=True)
class Survey:
    """What to do with each file: run a model, or with none run SEP."""

    model: Path | None
    threshold: float | None = None
    device: str = "auto"
    photometry: Photometry | None = None
    sep: SepSettings | None = None
    hdu: Hdu = None
    plane: int | None = None
    format: str = "fits"
    overwrite: bool = False
    clumps: bool = False
    classifier: Classifier | None = None
    images: bool = False
    """Whether the model, residual and sky images are written beside each catalogue."""

    def check(self) -> None:
        """Refuse once what would fail for every file."""
        if self.model is not None:
            self.detector()

    def suits_workers(self, tasks: list[Task]) -> bool:
        """Return whether the files are small, and would be searched on the CPU."""
        if any(task.image.is_file() and task.image.stat().st_size > SMALL_IMAGE_BYTES for task in tasks):
            return False
        return self.model is None or self.detector().model.network.device == "cpu"

    def detector(self) -> Detector:
        """Return the survey's model with its settings. The network is loaded once in each process."""
        assert self.model is not None
        detector = detector_for(self.model, self.device).at_threshold(self.threshold).with_clumps(self.clumps)
        detector.classifier = self.classifier
        return detector

    def table(self, frame: Frame, notify: Notify) -> Table:
        """Return the catalogue of one frame."""
        if self.model is None:
            return sep_candidates(frame, settings=self.sep or SepSettings(), notify=notify)
        return self.detector().frame_catalog(frame, self.photometry, notify=notify)

    def fingerprint(self, image: Path) -> str:
        """Hash all that an image's catalogue depends on. As for `make`, a file is known by its size and time."""
        psf = self.photometry and self.photometry.psf
        paths = [image, *(path for _, path in files_beside(image)), *([psf] if psf else [])]
        files = [(path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        settings = replace(self, model=None, device="", overwrite=False, classifier=None)
        learned = self.model and model_checksum(self.model), self.classifier and self.classifier.checksum
        return short_hash(version("napari-nova"), folder_hash(image), files, settings, learned)


@dataclass(frozen=True)
class Task:
    """An image file, and the catalogue to write for it."""

    image: Path
    catalog: Path


@dataclass(frozen=True)
class Outcome:
    """What came of a task."""

    task: Task
    sources: int | None = None
    """None if the catalogue was up to date, or could not be made."""
    notices: tuple[str, ...] = ()
    error: str | None = None


def plan(survey: Survey, paths: Iterable[Path], folder: Path) -> tuple[list[Task], list[Outcome]]:
    """Return the tasks that have to be done, and the outcomes that are known without reading an image."""
    inputs, tasks, problems, settled = dict[Path, Path](), list[Task](), list[str](), list[Outcome]()
    for path in paths:
        with noting_failure(problems, path):
            inputs |= {image.resolve(): image for image in image_files([path])}
        if problems:
            settled.append(Outcome(Task(path, folder), error=problems.pop()))
    names, kind = _distinct_names(inputs.values()), "cat" if survey.model else "sep"
    for image in inputs.values():
        with noting_failure(problems, image):
            if image not in names:
                raise NovaError(f"{image}: another input in its folder has this name, so they need a separate -o each.")
            task = Task(image, catalog_path(folder, names[image], inputs, kind, survey.format))
            beside = image_paths(task.catalog, inputs) if survey.images else []
            may_skip = not survey.overwrite and all(path.is_file() for path in (image, *beside))
            if may_skip and recorded_hashes(task.catalog).get("RUNSUM") == survey.fingerprint(image):
                settled.append(Outcome(task))
            else:
                tasks.append(task)
        if problems:
            settled.append(Outcome(Task(image, folder), error=problems.pop()))
    return tasks, settled


def _distinct_names(images: Iterable[Path]) -> dict[Path, str]:
    """Name each image's catalogue. Images of one name keep the folders that tell them apart, if any do."""
    by_name, names = defaultdict(list), {}
    for image in images:
        by_name[frame_name(image).casefold()].append(image)
    for alike in by_name.values():
        folders = [Path(os.path.abspath(image.parent)).parts for image in alike]  # noqa: PTH100
        shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))))
        counts = Counter(folders)
        for image, folder in zip(alike, folders, strict=True):
            if counts[folder] == 1:
                names[image] = str(Path(*(part.strip(":\\/") for part in folder[shared:]), frame_name(image)))
    return names


def run_here(survey: Survey, tasks: list[Task]) -> Iterator[Outcome]:
    """Yield the outcome of each task in turn. Many small files are shared out among a process for each core."""
    if (count := process_count(len(tasks))) > 1 and survey.suits_workers(tasks):
        return in_processes(partial(run_task, survey), tasks, count)
    return _run_in_turn(survey, tasks)


def _run_in_turn(survey: Survey, tasks: list[Task]) -> Iterator[Outcome]:
    """Work in this process, and read the next file while this one is worked on."""

    def begin(task: Task) -> Iterator[Frame]:
        frames = as_frames(task.image, survey.hdu, survey.plane)
        return chain([next(frames)], frames) if task.image.stat().st_size < READ_AHEAD_BYTES else frames

    with ThreadPoolExecutor(1) as reader:
        ahead = [reader.submit(begin, task) for task in tasks[:1]]
        for place, task in enumerate(tasks):
            reading = ahead.pop()
            wait([reading])
            ahead += [reader.submit(begin, task) for task in tasks[place + 1 : place + 2]]
            # Unwrapped inside the task, so that a failure to read becomes its outcome.
            yield run_task(survey, task, (frame for future in [reading] for frame in future.result()))


def run_task(survey: Survey, task: Task, frames: Iterable[Frame] | None = None) -> Outcome:
    """Write one file's catalogue. Any failure becomes the outcome's error, so that it stops no other file."""
    problems, notices = list[str](), list[str]()
    with noting_failure(problems, task.image):
        tables, kept, fitted = dict[int, Table](), list[Frame](), []
        for frame in frames or as_frames(task.image, survey.hdu, survey.plane):
            if not tables:
                fingerprint = survey.fingerprint(task.image)
                if not survey.overwrite:
                    check_not_anothers(task.catalog, frame)
            notices += frame.notices
            if survey.images:
                fit = survey.detector().fit(frame, photometry=survey.photometry or Photometry(), notify=notices.append)
                fitted.append((fit, frame))
            tables[frame.hdu] = fit.catalog if survey.images else survey.table(frame, notices.append)
            tables[frame.hdu].meta["RUNSUM"] = fingerprint
            kept += [frame] * (survey.format == "ldac")
        if fitted:  # The catalogue comes last, since it marks the file as done.
            write_images(fitted, task.catalog)
        if kept:
            write_ldac(list(zip(tables.values(), kept, strict=True)), task.catalog)
        else:
            parts = list(tables.values())
            write_catalog(parts[0] if len(parts) == 1 else stacked(parts, "EXT_NUMBER", list(tables)), task.catalog)
        return Outcome(task, sum(map(len, tables.values())), tuple(dict.fromkeys(notices)))
    return Outcome(task, error=problems[0])
