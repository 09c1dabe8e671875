"""Options and output that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from nova_engine.progress import Progress

PATH = click.Path(path_type=Path, readable=False)
images_argument = click.argument("images", nargs=-1, required=True, type=PATH, metavar="IMAGE...")
project_argument = click.argument("project", type=PATH)
folder_option = click.option(
    "-o", "--output", "folder", required=True, type=PATH, metavar="DIR", help="Where to write."
)
hdu_option = click.option("--hdu", metavar="H", help="HDU number or name. [default: SCI, or the first sky image]")
device_option = click.option(
    "--device", default="auto", metavar="D", help="cpu, cuda or cuda:N. [default: CUDA if present]"
)
seed_option = click.option(
    "--seed", default=0, show_default=True, type=click.IntRange(min=0), help="Of the random numbers."
)
steps_option = click.option("--steps", type=click.IntRange(min=1), help="Training steps, in place of the usual number.")


def notify(notice: str) -> None:
    click.echo(notice, err=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, where that is a terminal."""
    from tqdm import tqdm

    with tqdm(total=1, disable=None, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:

        def show(share: float, message: str) -> None:
            bar.set_description(message, refresh=False)
            bar.update(share - bar.n)

        yield show
