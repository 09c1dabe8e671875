"""The jobs that bring files into a project, and copy it or its labels out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nova_engine.errors import NovaError, NoVerdictError, UnknownColumnsError, counted
from nova_engine.jobs.images import ImageJob
from nova_engine.jobs.job import Changes, Job, Lane
from nova_engine.progress import Notify, Progress

_PROBLEMS_NAMED = 3


@dataclass(frozen=True)
class AddImages(Job[int]):
    """Add image files, and count the images. A file that cannot be read stops no other."""

    title = "Adding images"
    changes = Changes.IMAGES

    paths: tuple[Path, ...]

    def run(self, progress: Progress, notify: Notify) -> int:
        added, problems = 0, []
        for done, path in enumerate(self.paths):
            progress(done / len(self.paths), f"Adding {path.name}")
            try:
                added += len(self.project.add_images(path))
            except NovaError as error:
                problems.append(str(error))
        if problems:
            named = " ".join(problems[:_PROBLEMS_NAMED])
            raise NovaError(f"Added {counted(added, 'image')}, and could not read {len(problems)}. {named}")
        return added

    def describe(self, result: int) -> str:
        return f"Added {counted(result, 'image')}."


ImportResult = int | UnknownColumnsError | NoVerdictError


@dataclass(frozen=True)
class ImportLabels(ImageJob[ImportResult]):
    """Import a label file, and count the new labels. Those that name no image go on the job's image.

    If the file needs the user to name its columns or its verdict, the result is the error that says so.
    """

    title = "Importing labels"
    lane = Lane.LABELS
    changes = Changes.LABELS

    file: Path
    verdict: str | None = None
    columns: tuple[str, ...] | None = None
    coordinates: str | None = None

    def run(self, progress: Progress, notify: Notify) -> ImportResult:
        from nova_engine.label_files.transfer import import_labels

        choices = self.verdict, self.columns, self.coordinates
        try:
            return import_labels(self.project, self.file, None, *choices, notify=notify, fallback=f"#{self.image}")
        except (UnknownColumnsError, NoVerdictError) as question:
            return question

    def describe(self, result: ImportResult) -> str:
        return f"New labels: {result:,}." if isinstance(result, int) else ""


@dataclass(frozen=True, eq=False)
class EditLabels(Job[int]):
    """Make one edit of many labels, and count those that changed."""

    title = "Storing the labels"
    lane = Lane.LABELS
    changes = Changes.LABELS

    edit: Callable[[], int]
    """A function of `annotation.editing`, with its arguments bound."""

    def run(self, progress: Progress, notify: Notify) -> int:
        return self.edit()


@dataclass(frozen=True)
class ExportLabels(ImageJob[int]):
    """Write all the labels as a table, or those of the job's image as DS9 regions, and count them."""

    title = "Writing labels"

    file: Path

    def run(self, progress: Progress, notify: Notify) -> int:
        from nova_engine.label_files.transfer import export_labels

        return export_labels(self.project, self.file, f"#{self.image}" if self.file.suffix == ".reg" else None)

    def describe(self, result: int) -> str:
        return f"Wrote {counted(result, 'label')} to {self.file.name}."


@dataclass(frozen=True)
class CopyProject(Job[None]):
    """Copy a project's models and stored results. Its database is left to the caller, who may still be changing it."""

    title = "Copying the project"

    folder: Path

    def run(self, progress: Progress, notify: Notify) -> None:
        self.project.copy_files_to(self.folder)
