"""Commands for the review queue, for classes, and for merging and splitting sources."""

import csv
import io
from typing import TYPE_CHECKING

import click

import nova_engine as nova
from nova_engine.cli import common
from nova_engine.cli.common import notify, progress_bar, project_argument

if TYPE_CHECKING:
    from astropy.table import Table

_count_option = click.option(
    "-n", "count", default=20, show_default=True, type=click.IntRange(min=1), help="How many places."
)
_source_arguments = common.options(
    project_argument, click.argument("image"), click.argument("x", type=float), click.argument("y", type=float)
)


@click.command()
@project_argument
@_count_option
@click.option(
    "--about",
    type=click.Choice(["all", "mistakes", "classes"]),
    default="all",
    show_default=True,
    help="What to ask about. With all, it asks about classes too once a label has one.",
)
@common.seed_option
@common.device_option
def queue(project: nova.Project, count: int, about: str, seed: int, device: str) -> None:
    """Print CSV of the places to review next."""
    with progress_bar() as progress:
        table = nova.review_queue(project, count, device, seed, about, progress=progress, notify=notify)
    _print_places(table)
    notify(table.meta["precision"])
    if "progress" in table.meta:
        notify(table.meta["progress"])
    if "visit" in table.meta:
        notify(f"Most worth a visit: {table.meta['visit']}.")


@click.command()
@_source_arguments
@_count_option
@common.device_option
def similar(project: nova.Project, image: str, x: float, y: float, count: int, device: str) -> None:
    """Print CSV of the places most like the source at X, Y."""
    with progress_bar() as progress:
        table = nova.more_like_this(project, image, x, y, count, device, progress=progress, notify=notify)
    _print_places(table)


def _print_places(table: Table) -> None:
    from nova_engine.catalog.formats import as_cell

    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(table.colnames)
    for image, x, y, score, reason in table:
        writer.writerow([as_cell(image), f"{x:.2f}", f"{y:.2f}", f"{score:.3f}", reason])
    click.echo(text.getvalue().encode(), nl=False)  # As UTF-8, since the locale's encoding may not hold every name.


@click.command()
@project_argument
@click.option("--add", metavar="NAME", help="Add a class.")
@click.option("--change", metavar="NAME", help="Give a class another colour or key.")
@click.option("--colour", metavar="#RRGGBB", help="With --add or --change: the colour of its outlines.")
@click.option("--key", metavar="DIGIT", help="With --add or --change: the key that gives it in the panel.")
@click.option("--rename", nargs=2, metavar="NAME NEW", help="Rename one of your classes.")
@click.option("--merge", nargs=2, metavar="NAME INTO", help="Give one class's labels to another.")
@click.option("--remove", metavar="NAME", help="Drop a class. Its labels stay, as sources.")
@common.device_option
def classes(
    project: nova.Project,
    add: str | None,
    change: str | None,
    colour: str | None,
    key: str | None,
    rename: tuple[str, str] | None,
    merge: tuple[str, str] | None,
    remove: str | None,
    device: str,
) -> None:
    """Change the classes, or show how well they are learned."""
    actions = sum(each is not None for each in (add, change, rename, merge, remove))
    if actions > 1:
        raise nova.NovaError("Give one of --add, --change, --rename, --merge and --remove at a time.")
    if (colour is not None or key is not None) and add is None and change is None:
        raise nova.NovaError("--colour and --key go with --add or --change.")
    if add is not None:
        project.classes.add(add, colour, key)
    elif change is not None:
        project.classes.change(change, colour, key)
    elif rename:
        project.classes.rename(*rename)
    elif merge:
        project.classes.merge(*merge)
    elif remove is not None:
        project.classes.remove(remove)
    counts = project.classes.counts()
    for each in project.classes.all():
        click.echo(f"{each.name}: colour {each.colour}, key {each.key or 'none'}, labels {counts[each.name]}")
    if not actions and any(counts.values()):
        with progress_bar() as progress:
            table = nova.confusion_table(project, device, progress=progress, notify=notify)
        click.echo("\n".join(["", *table.pformat(max_lines=-1, max_width=-1), "", table.meta["summary"]]))


@click.command("merge")
@project_argument
@click.argument("image")
@click.argument("positions", nargs=-1, required=True, type=float, metavar="X Y X Y...")
@common.device_option
def merge_sources(project: nova.Project, image: str, positions: tuple[float, ...], device: str) -> None:
    """Make one source of the sources at these positions."""
    if len(positions) % 2:
        raise nova.NovaError("Each position needs an x and a y.")
    nova.merge_sources(project, image, list(zip(positions[::2], positions[1::2], strict=True)), device)
    click.echo("Merged the sources. `nova undo` takes that back.")


@click.command("split")
@_source_arguments
@common.device_option
def split_source(project: nova.Project, image: str, x: float, y: float, device: str) -> None:
    """Make two sources of the source at X, Y."""
    nova.split_source(project, image, x, y, device)
    click.echo("Split the source in two. `nova undo` takes that back.")


COMMANDS = [queue, similar, classes, merge_sources, split_source]
