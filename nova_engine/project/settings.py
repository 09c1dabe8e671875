"""What a project remembers besides its labels."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from nova_engine.detection.candidates import SepSettings
from nova_engine.photometry.settings import Photometry
from nova_engine.project.database import Database
from nova_engine.settings import Settings

PER_IMAGE = ("gain", "zero_point", "saturation", "psf", "psf_oversampling")
"""The photometry settings that describe an image, and so may differ between the images of a project."""
_READ = "SELECT name, value FROM settings"


class ProjectSettings(Settings):
    """The settings of a project.

    Attributes
    ----------
    threshold : float or None
        The lowest score to list, from 0 to 1. With None, it is the model's own.
    sep : SepSettings
        How SEP finds its candidates.
    photometry : Photometry
        The photometry settings of all the images.
    image_photometry : dict
        For an image's id, the photometry settings in which that image differs from the rest.
    clumps : bool
        Whether the clumps of large galaxies are listed as sources of their own.
    device : str
        Where the network runs, unless a call or a command names a device.
    view : dict
        Where the panel was left.
    """

    threshold: float | None = Field(default=None, ge=0, le=1)
    sep: SepSettings = SepSettings()
    photometry: Photometry = Photometry()
    image_photometry: dict[int, dict[str, Any]] = Field(default_factory=dict)
    clumps: bool = False
    device: str = "auto"
    view: dict[str, Any] = Field(default_factory=dict)

    def photometry_of(self, image: int) -> Photometry:
        """Return the photometry settings that hold for the image with this id."""
        return self.photometry.replace(**self.image_photometry.get(image, {}))


@dataclass(frozen=True)
class SettingsStore:
    """Reads and changes a project's settings."""

    database: Database

    def get(self) -> ProjectSettings:
        """Return the current settings."""
        return _parse(self.database.read(_READ))

    def change(self, **changes: Any) -> None:
        """Change some of the project's settings.

        Parameters
        ----------
        **changes
            New values for the attributes of `ProjectSettings`. For `sep` and `photometry`, a mapping changes only the
            values that it names. A photometry value that is given here replaces each image's own.
        """

        def apply(settings: ProjectSettings) -> dict[str, Any]:
            if not (for_all := dict(changes.get("photometry", {}))):
                return changes
            kept = {
                image: {name: value for name, value in own.items() if name not in for_all}
                for image, own in settings.image_photometry.items()
            }
            return {"image_photometry": kept} | changes

        self._update(apply)

    def change_photometry(self, image: int | None, **values: Any) -> None:
        """Change the photometry settings of one image, or of all.

        Parameters
        ----------
        image : int or None
            The id of the image whose gain, zero point, saturation or PSF this sets. With None, they are set for all.
            The other settings, such as the aperture, always hold for the whole project.
        **values
            New values for the attributes of `Photometry`. None stands for the value in the image's header.
        """
        if image is None:
            self.change(photometry=values)
            return

        def apply(settings: ProjectSettings) -> dict[str, Any]:
            checked = settings.photometry_of(image).replace(**values).model_dump(mode="json", include=set(values))
            own = {name: value for name, value in checked.items() if name in PER_IMAGE}
            return {
                "photometry": {name: value for name, value in checked.items() if name not in PER_IMAGE},
                "image_photometry": {image: settings.image_photometry.get(image, {}) | own},
            }

        self._update(apply)

    def reset(self, image: int | None = None) -> None:
        """Go back to the defaults for detection and photometry; or, for one image's id, to the project's own."""
        if image is None:
            self.change(threshold=None, clumps=False, photometry=Photometry().model_dump())
        else:
            self._update(lambda _: {"image_photometry": {image: {}}})

    def _update(self, changes_to: Callable[[ProjectSettings], dict[str, Any]]) -> None:
        """Read, change and write in one transaction, so that two processes do not undo each other's changes."""
        with self.database.transaction() as connection:
            settings = _parse(connection.execute(_READ).fetchall())
            changes = changes_to(settings)
            values = settings.replace(**changes).model_dump(mode="json")
            connection.executemany(
                "REPLACE INTO settings VALUES (?, ?)", [(name, json.dumps(values[name])) for name in changes]
            )


def _parse(rows: list[tuple[str, str]]) -> ProjectSettings:
    return ProjectSettings.parse({name: json.loads(value) for name, value in rows})
