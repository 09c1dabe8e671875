"""Where labels go before the user has chosen a folder, and how an image finds its way back to its project."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.io.files import frame_name
from nova_engine.io.frame import Frame
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import ImageLabels
from nova_engine.project.project import Project


def _home() -> Path:
    return user_data_path("nova", appauthor=False).resolve()


def samples_folder() -> Path:
    return _home() / "samples"


def is_unnamed(project: Project) -> bool:
    """Whether Nova chose the project's folder, and not the user."""
    return project.folder.parent == _home() / "projects"


def project_for(frame: Frame, current: Project | None) -> Project:
    """The open project; or with none, the image's last project or a new one. Samples keep to projects of their own."""
    if current and not _is_sample(frame.path) and not _is_sample_project(current):
        return current
    for project, _ in _projects_with(frame):
        return project
    (parent := _home() / "projects").mkdir(parents=True, exist_ok=True)
    return Project.create(tempfile.mkdtemp(prefix=f"{frame_name(frame.path)[:40]}-", dir=parent))


def labels_from_elsewhere(frame: Frame, joining: Project) -> ImageLabels | None:
    """The labels that an image would leave behind in an unnamed project, where the user would never find them."""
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
    """The last used first."""
    for folder in _recent_folders():
        with suppress(NovaError):  # It may have been moved or deleted since.
            if image := (project := Project.open(folder)).images.matching(frame):
                yield project, image


def _recent_folders() -> list[str]:
    recent = _home() / "recent.txt"
    return recent.read_text(encoding="utf-8", errors="surrogateescape").splitlines() if recent.exists() else []
