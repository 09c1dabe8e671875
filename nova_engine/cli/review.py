"""Commands for the review queue and for classes."""

import csv
import sys

import click

import nova_engine as nova
from nova_engine.cli import common
from nova_engine.cli.common import notify, progress_bar, project_argument


@click.command()
@project_argument
@click.option("-n", "count", default=20, show_default=True, type=click.IntRange(min=1), help="How many places.")
@common.seed_option
@common.device_option
def queue(project: "nova.Project", count: int, seed: int, device: str) -> None:
    """Print CSV of the places to review next."""
    from nova_engine.catalog.formats import as_cell

    with progress_bar() as progress:
        table = nova.review_queue(project, count, device, seed, progress=progress, notify=notify)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(table.colnames)
    for image, x, y, score, reason in table:
        writer.writerow([as_cell(image), f"{x:.2f}", f"{y:.2f}", f"{score:.3f}", reason])
    notify(table.meta["precision"])
    if "visit" in table.meta:
        notify(f"Most worth a visit: {table.meta['visit']}.")


COMMANDS = [queue]
