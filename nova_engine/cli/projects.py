"""Commands for a project's images, settings and catalogues."""

import re
from pathlib import Path
from typing import Any

import click

import nova_engine as nova
from nova_engine.cli import common
from nova_engine.cli.common import PATH, given, notify, progress_bar, project_argument


@click.command()
@click.argument("project", type=PATH)
@common.images_argument
@common.hdu_options
def init(project: Path, images: tuple[Path, ...], hdu: str | None, plane: int | None) -> None:
    """Make a project folder for some images, or for folders of them."""
    _list_images(nova.Project.create(project, images, hdu, plane, notify=notify))


@click.command()
@project_argument
@common.images_argument
@common.hdu_options
def add(project: nova.Project, images: tuple[Path, ...], hdu: str | None, plane: int | None) -> None:
    """Add images to a project, or tell it where they have moved."""
    project.add_images(images, hdu, plane, notify=notify)
    _list_images(project)


@click.command()
@project_argument
@click.argument("image")
def remove(project: nova.Project, image: str) -> None:
    """Take an image out of a project. Adding it again brings its labels back."""
    project.remove_image(image)
    _list_images(project)


def _list_images(project: nova.Project) -> None:
    for image in project.images.all():
        click.echo(f"{image.name}: {image.file_name}, HDU {image.hdu}, {image.shape[1]} x {image.shape[0]}")


@click.command()
@project_argument
@common.threshold_option
@common.photometry_options
@click.option("--image", help="Give the gain, zero point, saturation and PSF to this image alone. [default: to all]")
@click.option("--clumps/--no-clumps", default=None, help="Whether to list the clumps of large galaxies.")
@click.option("--device", metavar="D", help="Where the network runs, unless a command says: auto, cpu, cuda or mps.")
@click.option("--reset", is_flag=True, help="Go back to the defaults before any other option is applied.")
def settings(
    project: nova.Project,
    threshold: float | None,
    image: str | None,
    clumps: bool | None,
    device: str | None,
    reset: bool,
    **photometry: Any,
) -> None:
    """Show or change the settings with which a project is exported."""
    if device and not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise nova.NovaError(f"There is no device '{device}'. Choose from: auto, cpu, cuda, cuda:N, mps.")
    only = project.find_image(image).id if image else None
    changes = given({"threshold": threshold, "clumps": clumps, "device": device})
    # Both are checked before anything is stored, so that a wrong value changes nothing.
    project.settings.get().replace(**changes, photometry=given(photometry))
    if reset:
        project.settings.reset(only)
    if changes or given(photometry):  # Showing the settings must work in a read-only project.
        project.settings.change(**changes)
        project.settings.change_photometry(only, **given(photometry))

    current = project.settings.get()
    shown = current.photometry if only is None else current.photometry_of(only)
    for line in _in_words(current.model_dump(include={"threshold", "clumps", "device"}) | shown.model_dump()):
        click.echo(line)
    for each in project.images.all() if only is None else ():
        if own := current.image_photometry.get(each.id):
            click.echo(f"{each.name} has its own {', '.join(_in_words(own))}")


def _in_words(values: dict[str, Any]) -> list[str]:
    return [f"{name.replace('_', '-')}: {'default' if value is None else value}" for name, value in values.items()]


@click.command()
@project_argument
@common.folder_option
@common.format_option
@click.option("--model-only", is_flag=True, help="List the model's detections, and apply no verdict.")
@click.option("--combined", is_flag=True, help="Write one file for the whole project.")
@common.device_option
def export(project: nova.Project, folder: Path, **options: Any) -> None:
    """Write DIR/NAME.cat.fits: detections with your verdicts applied."""
    with progress_bar() as progress:
        written = nova.export(project, folder, progress=progress, notify=notify, **options)
    for path in written:
        click.echo(path)


COMMANDS = [init, add, remove, settings, export]
