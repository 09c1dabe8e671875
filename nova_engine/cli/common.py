"""Options and output that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import nova_engine as nova
from nova_engine.progress import Progress

Command = Callable[..., Any]


def options(*each: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Join several of click's option decorators into one."""

    def apply(command: Command) -> Command:
        for option in reversed(each):
            command = option(command)
        return command

    return apply


def checked_folder(_context: click.Context, _option: click.Parameter, folder: Path | None) -> Path | None:
    """Refuse an output folder that is a file."""
    if folder and folder.is_file():
        raise nova.NovaError(f"{folder} exists, and is a file. Give a folder to write in.")
    return folder


PATH = click.Path(path_type=Path, readable=False)
images_argument = click.argument("images", nargs=-1, required=True, type=PATH, metavar="IMAGE...")
project_argument = click.argument(
    "project", type=PATH, callback=lambda _context, _name, folder: nova.Project.open(folder)
)
folder_option = click.option(
    "-o", "--output", "folder", required=True, type=PATH, callback=checked_folder, metavar="DIR", help="Where to write."
)
hdu_options = options(
    click.option("--hdu", metavar="H", help="HDU number or name. [default: every sky image]"),
    click.option("--plane", type=click.IntRange(min=1), metavar="N", help="Of a cube, from 1. [default: the first]"),
)
model_options = options(
    click.option("--project", type=PATH, metavar="P", help="Use this project's model and classes, and no verdicts."),
    click.option("--model", type=PATH, metavar="M", help="Use this model file. [default: the bundled model]"),
)
threshold_option = click.option(
    "--threshold", type=float, metavar="T", help="The lowest score to keep. [default: the model's own]"
)
photometry_options = options(
    click.option("--gain", type=float, help="Electrons to a unit of the pixels. [default: the header's, if any]"),
    click.option("--zero-point", type=float, help="The magnitude of a flux of 1. [default: the header's, if any]"),
    click.option(
        "--saturation", type=float, help="The level at which pixels saturate. [default: the header's, if any]"
    ),
    click.option("--aperture", metavar="D[,D...]", help="The diameters for FLUX_APER, in pixels. [default: 5]"),
    click.option("--psf", type=PATH, metavar="FILE", help="A FITS image of the PSF. [default: measured on the stars]"),
    click.option("--psf-oversampling", type=int, metavar="N", help="Samples of that image to a pixel."),
)
format_option = click.option(
    "--format", default="fits", metavar="F", help="fits, reg, ecsv, csv, vot or ldac. [default: fits]"
)
device_option = click.option(
    "--device", default="auto", metavar="D", help="cpu, cuda, cuda:N or mps. [default: CUDA if present]"
)
seed_option = click.option(
    "--seed", default=0, show_default=True, type=click.IntRange(min=0), help="Of the random numbers."
)
steps_option = click.option("--steps", type=click.IntRange(min=1), help="Training steps, in place of the usual number.")


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Return the options that the user gave."""
    return {name: value for name, value in values.items() if value is not None}


def chosen_model(project: Path | None, model: Path | None) -> Path:
    """Return the model file that --project or --model chooses, once it is known to be readable."""
    from nova_engine.network.model_paths import bundled_model, model_checksum

    if project and model:
        raise nova.NovaError("Give --project or --model, not both.")
    path = nova.Project.open(project).models.current() if project else model or bundled_model()
    model_checksum(path)
    return path


def notify(notice: str) -> None:
    """Print a notice on standard error."""
    click.echo(notice, err=True)


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[Progress]:
    """Show a progress bar on standard error, where that is a terminal."""
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1, disable=None if shown else True, leave=False, bar_format=layout) as bar:

        def show(share: float, message: str) -> None:
            bar.set_description(message, refresh=False)
            bar.update(share - bar.n)

        yield show
