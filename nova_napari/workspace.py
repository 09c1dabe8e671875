"""Where labels go before the user has chosen a folder, and how an image finds its way back to its project."""

import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.imaging.fits import Frame, frame_name
from nova_engine.project.project import Project


def _home() -> Path:
    return user_data_path("nova", appauthor=False).resolve()


def samples_folder() -> Path:
    return _home() / "samples"


def is_sample(path: Path) -> bool:
    return path.resolve().parent == samples_folder()


def is_unnamed(project: Project) -> bool:
    """Whether Nova chose the project's folder, and not the user."""
    return project.folder.parent == _home() / "projects"


def new_unnamed_project(frame: Frame) -> Project:
    (parent := _home() / "projects").mkdir(parents=True, exist_ok=True)
    return Project.create(tempfile.mkdtemp(prefix=f"{frame_name(frame.path)[:40]}-", dir=parent))


def remember(project: Project) -> None:
    folders = dict.fromkeys([str(project.folder), *_recent_folders()])
    with replacing(_home() / "recent.txt") as scratch:
        scratch.write_text("\n".join(folders), encoding="utf-8", errors="surrogateescape")


def last_project_with(frame: Frame) -> Project | None:
    for folder in _recent_folders():
        with suppress(NovaError):  # It may have been moved or deleted since.
            if (project := Project.open(folder)).images.matching(frame):
                return project
    return None


def _recent_folders() -> list[str]:
    recent = _home() / "recent.txt"
    return recent.read_text(encoding="utf-8", errors="surrogateescape").splitlines() if recent.exists() else []
