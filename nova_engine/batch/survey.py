"""Catalogues for many files. A run that is started again does only what is missing or out of date."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import chain, takewhile
from pathlib import Path

from astropy.table import Table

from nova_engine.catalog.formats import catalog_path, check_not_anothers, recorded_hashes, write_catalog, write_ldac
from nova_engine.catalog.table import folder_hash, short_hash, stacked
from nova_engine.detection.candidates import SepSettings, sep_candidates
from nova_engine.errors import USER_ERRORS, NovaError
from nova_engine.io.companions import files_beside
from nova_engine.io.files import Hdu, as_frames, frame_name, image_files
from nova_engine.io.frame import Frame
from nova_engine.network.model_paths import model_checksum
from nova_engine.photometry.settings import Photometry
from nova_engine.project.analysis import detector_for

READ_AHEAD_BYTES = 200_000_000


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

    def check(self) -> None:
        """Refuse once what would fail for every file."""
        if self.model is not None:
            detector_for(self.model, self.device).at_threshold(self.threshold)

    def table(self, frame: Frame) -> Table:
        if self.model is None:
            return sep_candidates(frame, settings=self.sep or SepSettings())
        return detector_for(self.model, self.device).at_threshold(self.threshold).frame_catalog(frame, self.photometry)

    def fingerprint(self, image: Path) -> str:
        """Of all that the catalogue depends on. As for `make`, a file with the same size and time is the same file."""
        files = [
            (file.stat().st_size, file.stat().st_mtime_ns)
            for file in (image, *(path for _, path in files_beside(image)))
        ]
        settings = replace(self, model=None, device="", overwrite=False)
        return short_hash(
            version("napari-nova"), folder_hash(image), files, settings, self.model and model_checksum(self.model)
        )


@dataclass(frozen=True)
class Task:
    image: Path
    catalog: Path


@dataclass(frozen=True)
class Outcome:
    task: Task
    sources: int | None = None
    """None if the catalogue was up to date, or could not be made."""
    notices: tuple[str, ...] = ()
    error: str | None = None


def plan(survey: Survey, paths: Iterable[Path], folder: Path) -> tuple[list[Task], list[Outcome]]:
    """What has to be done, and what is settled without reading an image."""
    inputs, tasks, settled = dict[Path, Path](), [], []
    for path in paths:
        try:
            inputs |= {image.resolve(): image for image in image_files([path])}
        except USER_ERRORS as error:
            settled.append(Outcome(Task(path, folder), error=str(error)))
    namesakes = defaultdict(list)
    for image in inputs.values():
        namesakes[frame_name(image).casefold()].append(image)
    for image in inputs.values():
        task = Task(image, folder)
        try:
            name = _distinct_name(image, namesakes[frame_name(image).casefold()])
            task = Task(image, catalog_path(folder, name, inputs, "cat" if survey.model else "sep", survey.format))
            if (
                image.is_file()
                and not survey.overwrite
                and recorded_hashes(task.catalog).get("RUNSUM") == survey.fingerprint(image)
            ):
                settled.append(Outcome(task))
            else:
                tasks.append(task)
        except USER_ERRORS as error:
            settled.append(Outcome(task, error=str(error)))
    return tasks, settled


def _distinct_name(image: Path, namesakes: list[Path]) -> str:
    """Inputs of one name keep the folders that tell them apart."""
    folders = [os.path.abspath(other.parent) for other in namesakes]  # noqa: PTH100
    own = os.path.abspath(image.parent)  # noqa: PTH100
    if folders.count(own) > 1:
        raise NovaError(f"{image}: another input in its folder has this name, so they need a separate -o each.")
    steps = zip(*(Path(folder).parts for folder in folders), strict=False)
    shared = list(takewhile(lambda parts: len(set(parts)) == 1, steps))
    return str(Path(*(part.strip(":\\/") for part in Path(own).parts[len(shared) :]), frame_name(image)))


def run_here(survey: Survey, tasks: list[Task]) -> Iterator[Outcome]:
    """The next file is read while this one is worked on."""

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
    """A file that cannot be read gives an outcome too."""
    try:
        tables, kept, notices = dict[int, Table](), [], list[str]()
        for frame in frames or as_frames(task.image, survey.hdu, survey.plane):
            if not tables and not survey.overwrite:
                check_not_anothers(task.catalog, frame)
            notices += frame.notices
            tables[frame.hdu] = survey.table(frame)
            tables[frame.hdu].meta["RUNSUM"] = survey.fingerprint(task.image)
            kept += [frame] * (survey.format == "ldac")
        if kept:
            write_ldac(list(zip(tables.values(), kept, strict=True)), task.catalog)
        else:
            parts = list(tables.values())
            write_catalog(parts[0] if len(parts) == 1 else stacked(parts, "EXT_NUMBER", list(tables)), task.catalog)
    except USER_ERRORS as error:
        return Outcome(task, error=str(error))
    return Outcome(task, sum(map(len, tables.values())), tuple(notices))
