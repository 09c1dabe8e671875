"""Commands for a project's labels."""

import csv
import sys
from pathlib import Path
from typing import Any

import click

import nova_engine as nova
from nova_engine.cli import common
from nova_engine.cli.common import PATH, notify, progress_bar, project_argument


@click.command("import-labels")
@project_argument
@click.argument("file", type=PATH)
@click.option("--image", help="The image that the labels are on, if the file does not say.")
@click.option("--verdict", help="source, reject or unsure, for a table with no such column.")
def import_labels(project: "nova.Project", file: Path, image: str | None, verdict: str | None) -> None:
    """Read labels from a table, a catalogue or DS9 regions."""
    click.echo(f"New labels: {nova.import_labels(project, file, image, verdict, notify)}")


@click.command("export-labels")
@project_argument
@click.argument("file", type=PATH)
@click.option("--image", help="Only this image's labels.")
@click.option("--sky", is_flag=True, help="Give sky positions in place of pixels.")
def export_labels(project: "nova.Project", file: Path, **options: Any) -> None:
    """Write the labels as .csv, .ecsv, .fits, .vot or .reg."""
    click.echo(f"{file}: {nova.export_labels(project, file, **options)} labels")


@click.command()
@project_argument
@click.argument("file", type=PATH)
@common.device_option
def ellipses(project: "nova.Project", file: Path, device: str) -> None:
    """Write the labels with their ellipses by Sparse Generation, to correct and import again."""
    if file.suffix == ".reg":
        raise nova.NovaError("The ellipses are written as a table: .csv, .ecsv, .fits or .vot.")
    click.echo(f"{file}: {nova.export_labels(project, file, ellipses=True, device=device)} labels")


@click.command()
@project_argument
def undo(project: "nova.Project") -> None:
    """Take back the last click or import."""
    if (edit := project.labels.undo()) is None:
        raise nova.NovaError("There is nothing to undo.")
    click.echo(f"Undid: {edit}")


@click.command()
@project_argument
def redo(project: "nova.Project") -> None:
    """Put back what was undone last."""
    if (edit := project.labels.redo()) is None:
        raise nova.NovaError("There is nothing to redo.")
    click.echo(f"Redid: {edit}")


@click.command()
@project_argument
@click.option("-n", "count", default=20, show_default=True, type=click.IntRange(min=1), help="How many places.")
@common.seed_option
@common.device_option
def queue(project: "nova.Project", count: int, seed: int, device: str) -> None:
    """Print CSV of the places to review next."""
    from nova_engine.catalog.formats import as_cell

    with progress_bar() as progress:
        table = nova.review_queue(project, count, device, progress, seed, notify)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(table.colnames)
    for image, x, y, score, reason in table:
        writer.writerow([as_cell(image), f"{x:.2f}", f"{y:.2f}", f"{score:.3f}", reason])
    notify(table.meta["precision"])
    if "visit" in table.meta:
        notify(f"Most worth a visit: {table.meta['visit']}.")


COMMANDS = [import_labels, export_labels, ellipses, undo, redo, queue]
