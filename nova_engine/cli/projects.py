"""Commands that work on a project."""

import csv
import sys
from pathlib import Path

import click

import nova_engine as nova
from nova_engine.cli.common import (
    PATH,
    device_option,
    folder_option,
    hdu_option,
    images_argument,
    notify,
    progress_bar,
    project_argument,
    seed_option,
    steps_option,
)


@click.command()
@project_argument
@images_argument
@hdu_option
def init(project: Path, images: tuple[Path, ...], hdu: str | None) -> None:
    """Make a project folder for some images."""
    _list_images(nova.Project.create(project, images, hdu, notify))


@click.command()
@project_argument
@images_argument
@hdu_option
def add(project: Path, images: tuple[Path, ...], hdu: str | None) -> None:
    """Add images to a project, or tell it where they have moved."""
    opened = nova.Project.open(project)
    opened.add_images(images, hdu, notify)
    _list_images(opened)


@click.command()
@project_argument
@click.argument("image")
def remove(project: Path, image: str) -> None:
    """Take an image out of a project. Adding it again brings its labels back."""
    opened = nova.Project.open(project)
    opened.remove_image(image)
    _list_images(opened)


def _list_images(project: "nova.Project") -> None:
    for image in project.images.all():
        click.echo(f"{image.name}: {image.file_name}, HDU {image.hdu}, {image.shape[1]} x {image.shape[0]}")


@click.command("import-labels")
@project_argument
@click.argument("file", type=PATH)
def import_labels(project: Path, file: Path) -> None:
    """Read a table of image, X_IMAGE, Y_IMAGE and verdict."""
    click.echo(f"New labels: {nova.import_labels(nova.Project.open(project), file)}")


@click.command()
@project_argument
def undo(project: Path) -> None:
    """Take back the last click or import."""
    edit = nova.Project.open(project).labels.undo()
    if edit is None:
        raise nova.NovaError("There is nothing to undo.")
    click.echo(f"Undid: {edit}")


@click.command()
@project_argument
@steps_option
@seed_option
@device_option
def retrain(project: Path, steps: int | None, seed: int, device: str) -> None:
    """Learn from the project's labels, as the Retrain button does."""
    opened = nova.Project.open(project)
    with progress_bar() as progress:
        model = nova.retrain(opened, steps, seed, device, progress)
    click.echo(f"The project now uses {model}")


@click.command("roll-back")
@project_argument
def roll_back(project: Path) -> None:
    """Go back to the model before the last Retrain."""
    models = nova.Project.open(project).models
    models.roll_back()
    click.echo(f"The project now uses {models.current()}")


@click.command()
@project_argument
@click.option("-n", "count", default=20, show_default=True, type=click.IntRange(min=1), help="How many places.")
@device_option
def queue(project: Path, count: int, device: str) -> None:
    """Print CSV of the places to review next."""
    with progress_bar() as progress:
        table = nova.review_queue(nova.Project.open(project), count, device, progress)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(table.colnames)
    for image, x, y, score, reason in table:
        # A spreadsheet would run a name such as "=1+1.fits". With "./" before it, it is text, and the same file.
        writer.writerow(
            [f"./{image}" if image[0] in "=+-@\t\r" else image, f"{x:.2f}", f"{y:.2f}", f"{score:.3f}", reason]
        )


@click.command()
@project_argument
@folder_option
@device_option
def export(project: Path, folder: Path, device: str) -> None:
    """Write DIR/NAME.cat.fits: detections with your verdicts applied."""
    opened = nova.Project.open(project)
    with progress_bar() as progress:
        written = nova.export(opened, folder, device, progress, notify)
    for path in written:
        click.echo(path)


COMMANDS = [init, add, remove, import_labels, undo, retrain, roll_back, queue, export]
