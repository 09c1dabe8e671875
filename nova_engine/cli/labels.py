"""Commands for a project's labels."""

from pathlib import Path
from typing import Any

import click

import nova_engine as nova
from nova_engine.cli import common
from nova_engine.cli.common import PATH, notify, project_argument
from nova_engine.errors import counted
from nova_engine.label_files.columns import COORDINATES

position_options = common.options(
    click.option("--columns", metavar="X,Y", help="The table's position columns. [default: told from their names]"),
    click.option(
        "--coordinates",
        type=click.Choice(list(COORDINATES)),
        help="What those columns hold. pixel counts from 1, and pixel0 from 0. [default: told from their names]",
    ),
)


@click.command("import-labels")
@project_argument
@click.argument("file", type=PATH)
@click.option("--image", help="The image that the labels are on, if the file does not say.")
@click.option("--verdict", help="source, reject or unsure, for a table with no such column.")
@position_options
def import_labels(project: nova.Project, file: Path, **options: Any) -> None:
    """Read labels from a table, a workbook, a catalogue or a region file."""
    click.echo(f"New labels: {nova.import_labels(project, file, notify=notify, **options)}")


@click.command("export-labels")
@project_argument
@click.argument("file", type=PATH)
@click.option("--image", help="Only this image's labels.")
@click.option("--sky", is_flag=True, help="Give sky positions in place of pixels.")
def export_labels(project: nova.Project, file: Path, **options: Any) -> None:
    """Write the labels as .csv, .ecsv, .fits, .vot or .reg."""
    click.echo(f"{file}: {counted(nova.export_labels(project, file, **options), 'label')}")


@click.command()
@project_argument
@click.argument("file", type=PATH)
@common.device_option
def ellipses(project: nova.Project, file: Path, device: str) -> None:
    """Write the labels with their ellipses by Sparse Generation, to correct and import again."""
    if file.suffix == ".reg":
        raise nova.NovaError("The ellipses are written as a table: .csv, .ecsv, .fits or .vot.")
    click.echo(f"{file}: {counted(nova.export_labels(project, file, ellipses=True, device=device), 'label')}")


@click.command()
@project_argument
def undo(project: nova.Project) -> None:
    """Take back the last click or import."""
    if (edit := project.labels.undo()) is None:
        raise nova.NovaError("There is nothing to undo.")
    click.echo(f"Undid: {edit}")


@click.command()
@project_argument
def redo(project: nova.Project) -> None:
    """Put back what was undone last."""
    if (edit := project.labels.redo()) is None:
        raise nova.NovaError("There is nothing to redo.")
    click.echo(f"Redid: {edit}")


COMMANDS = [import_labels, export_labels, ellipses, undo, redo]
