"""Where labels go before the user has chosen a folder, and how an image finds its way back to its project."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from astropy.io import fits
from platformdirs import user_data_path

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.io.files import frame_name
from nova_engine.io.frame import Frame
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import ImageLabels
from nova_engine.project.project import Project

_LONGEST_NAME = 40


def _home() -> Path:
    return user_data_path("nova", appauthor=False).resolve()


def samples_folder() -> Path:
    return _home() / "samples"


def saved_copy(frame: Frame, name: str) -> Path:
    """Write pixels that have no file of their own to one, since a project refers to its images by their files."""
    safe_name = re.sub(r"[^\w.-]+", "-", frame_name(Path(name)))[:_LONGEST_NAME].strip(".-") or "layer"
    if not (path := _home() / "layers" / frame.checksum[:16] / f"{safe_name}.fits").exists():
        with replacing(path) as scratch:
            fits.writeto(scratch, frame.pixels)
    return path


def is_unnamed(project: Project) -> bool:
    """Tell whether Nova chose the project's folder, and not the user."""
    return project.folder.parent == _home() / "projects"


def project_for(frame: Frame, current: Project | None) -> Project:
    """Return the open project; or with none, the image's last project or a new one. Samples have their own."""
    if current and not _is_sample(frame.path) and not _is_sample_project(current):
        return current
    for project, _ in _projects_with(frame):
        return project
    (parent := _home() / "projects").mkdir(parents=True, exist_ok=True)
    return Project.create(tempfile.mkdtemp(prefix=f"{frame_name(frame.path)[:_LONGEST_NAME]}-", dir=parent))


def labels_from_elsewhere(frame: Frame, joining: Project) -> ImageLabels | None:
    """Return the labels that an image would leave behind in an unnamed project, out of the user's sight."""
    if joining.images.matching(frame):
        return None
    found = (project.labels.on(image.id) for project, image in _projects_with(frame) if is_unnamed(project))
    return next((labels for labels in found if len(labels.points) or labels.areas), None)


def remember(project: Project) -> None:
    folders = dict.fromkeys([str(project.folder), *_recent_folders()])
    with replacing(_home() / "recent.txt") as scratch:
        scratch.write_text("\n".join(folders), encoding="utf-8", errors="surrogateescape")


def _is_sample(path: Path) -> bool:
    return path.resolve().parent == samples_folder()


def _is_sample_project(project: Project) -> bool:
    return is_unnamed(project) and any(_is_sample(image.places[1]) for image in project.images.all()[:1])


def _projects_with(frame: Frame) -> Iterator[tuple[Project, ProjectImage]]:
    """Yield the recent projects that hold a frame, the last used first."""
    for folder in _recent_folders():
        with suppress(NovaError):  # It may have been moved or deleted since.
            if image := (project := Project.open(folder)).images.matching(frame):
                yield project, image


def _recent_folders() -> list[str]:
    recent = _home() / "recent.txt"
    return recent.read_text(encoding="utf-8", errors="surrogateescape").splitlines() if recent.exists() else []
