"""The jobs that bring files into a project."""

from dataclasses import dataclass
from pathlib import Path

from nova_engine.errors import NovaError
from nova_engine.jobs.images import ImageJob
from nova_engine.jobs.job import Changes, Job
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
            raise NovaError(f"Added {added} images, and could not read {len(problems)}. {named}")
        return added

    def describe(self, result: int) -> str:
        return f"Added {result} images."


@dataclass(frozen=True)
class ImportLabels(ImageJob[int]):
    """Import a label file, and count the new labels. Those that name no image go on the job's image."""

    title = "Importing labels"
    changes = Changes.LABELS

    file: Path

    def run(self, progress: Progress, notify: Notify) -> int:
        from nova_engine.label_files.transfer import import_labels

        return import_labels(self.project, self.file, notify=notify, fallback=f"#{self.image}")

    def describe(self, result: int) -> str:
        return f"New labels: {result}."
