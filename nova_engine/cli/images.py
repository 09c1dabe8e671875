"""Commands that turn images into catalogues."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nova_engine.cli.common import PATH, device_option, folder_option, hdu_option, images_argument, notify
from nova_engine.errors import NovaError

if TYPE_CHECKING:
    from astropy.table import Table

    from nova_engine.imaging.fits import Frame


@click.command()
@images_argument
@folder_option
@click.option("--project", type=PATH, metavar="P", help="Use this project's current model, and none of its labels.")
@click.option("--model", type=PATH, metavar="M", help="Use this model file. [default: the bundled model]")
@click.option("--threshold", type=float, metavar="T", help="The lowest score to keep. [default: the model's own]")
@device_option
@hdu_option
def detect(
    images: tuple[Path, ...],
    folder: Path,
    project: Path | None,
    model: Path | None,
    threshold: float | None,
    device: str,
    hdu: str | None,
) -> None:
    """Write the model's detections to DIR/NAME.cat.fits."""
    if project and model:
        raise NovaError("Give --project or --model, not both.")
    from nova_engine.project.project import Project
    from nova_engine.workflows.detect import Detector

    detector = Detector(Project.open(project).models.current() if project else model, threshold, device)
    _catalog_each(images, hdu, folder, "cat", detector.catalog)


@click.command()
@images_argument
@folder_option
@hdu_option
def candidates(images: tuple[Path, ...], folder: Path, hdu: str | None) -> None:
    """Write SEP's candidates to DIR/NAME.sep.fits."""
    from nova_engine.workflows.second_opinion import sep_candidates

    _catalog_each(images, hdu, folder, "sep", sep_candidates)


def _catalog_each(
    images: tuple[Path, ...], hdu: str | None, folder: Path, kind: str, make: Callable[["Frame"], "Table"]
) -> None:
    """A file that cannot be read stops no other, and the exit status tells."""
    from nova_engine.catalog.table import catalog_path, write_catalog
    from nova_engine.imaging.fits import frame_name, read_frame

    inputs = {image.resolve(): image for image in images}
    uses = Counter(frame_name(image).casefold() for image in inputs.values())
    failed = False
    for image in inputs.values():
        try:
            if uses[frame_name(image).casefold()] > 1:
                raise NovaError(f"{image}: another input has this name, so they need a separate -o each.")
            path, frame = catalog_path(folder, frame_name(image), inputs, kind), read_frame(image, hdu)
            table = make(frame.told(notify))
        except NovaError as error:
            click.ClickException(str(error)).show()
            failed = True
            continue
        write_catalog(table, path)
        click.echo(f"{path}: {len(table)} sources")
    if failed:
        raise click.exceptions.Exit(1)


COMMANDS = [detect, candidates]
