"""Commands that measure one list of sources on many images, or compare it with a reference catalogue."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nova_engine as nova
from nova_engine.cli import common
from nova_engine.cli.common import PATH, given, progress_bar, project_argument
from nova_engine.cli.labels import position_options
from nova_engine.errors import counted

if TYPE_CHECKING:
    from astropy.table import Table

    from nova_engine.multi_image.results import ForcedPhotometry

_VARIABLES_SHOWN = 5


def _numbers(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter("give whole numbers with commas between them, as in 3,7,12.") from None


@click.command()
@click.argument("sources", type=PATH)
@click.argument("images", nargs=-1, type=PATH, metavar="IMAGE...")
@click.option("-o", "--output", "file", required=True, type=PATH, metavar="FILE", help=".fits, .ecsv, .csv or .vot.")
@click.option("--wide", is_flag=True, help="Write a row for each source, with columns for each band.")
@click.option("--together", is_flag=True, help="Detect on the sum of the images and on each band.")
@click.option(
    "--comparison", callback=_numbers, metavar="N,N", help="NUMBERs of the comparison stars. [default: chosen]"
)
@click.option(
    "--variability", "ranking", type=PATH, metavar="FILE", help="Also write the sources, most variable first."
)
@click.option(
    "--plot", callback=_numbers, metavar="N,N", help="Draw these sources' light curves or colours beside FILE."
)
@click.option(
    "--reference",
    type=PATH,
    metavar="IMAGE",
    help="The image that the positions are on. [default: a catalogue's own image; "
    "for RA and Dec, one that is rich in stars; otherwise the first]",
)
@click.option("--aligned", is_flag=True, help="The images share one pixel grid. [default: related by WCS or stars]")
@position_options
@common.model_options
@common.threshold_option
@common.device_option
@common.hdu_options
@common.photometry_options
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
def measure(
    sources: Path,
    images: tuple[Path, ...],
    file: Path,
    wide: bool,
    ranking: Path | None,
    plot: list[int] | None,
    **options: Any,
) -> None:
    """Measure one list of sources on many images, for colours and light curves.

    SOURCES is an image to detect on, a catalogue or a table of positions. An IMAGE may be a folder.
    With a project as SOURCES and no IMAGE, the sources that it would export are measured on its own images.
    """
    from nova_engine.catalog.formats import write_catalog

    outputs = [path for path in (file, ranking) if path]
    _check_outputs(outputs, [sources, *images, options["reference"] or sources])
    measured = (
        _of_project(sources, images, options)
        if sources.is_dir()
        else _of_files(sources, _images(sources, images, outputs), options)
    )
    measured.write(file, wide)
    click.echo(f"{file}: {counted(measured.sources.listed, 'source')} on {counted(len(measured.images), 'image')}")
    if ranking:
        write_catalog(measured.variability, ranking)
    _describe_variables(measured, measured.wide if wide else measured.variability)
    for number in plot or ():
        nova.plot_source(measured.source(number), picture := file.with_suffix(f".{number}.png"))
        click.echo(picture)
    if measured.failures:
        raise click.exceptions.Exit(1)


def _check_outputs(outputs: list[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before the slow part, a name that cannot be written or whose file must not be lost."""
    from nova_engine.multi_image.tables import checked_output

    taken = {path.resolve() for path in inputs}
    for path in map(checked_output, outputs):
        if path.resolve() in taken:
            raise nova.NovaError(f"{path} is named twice, and would be replaced. Choose another name.")
        taken.add(path.resolve())


def _images(sources: Path, images: tuple[Path, ...], outputs: list[Path]) -> list[Path]:
    """List the images, less the list of sources and an earlier run's output, which a folder may hold."""
    from nova_engine.io.files import image_files
    from nova_engine.label_files.tables import is_table

    tables = {path.resolve() for path in [*outputs, sources] if is_table(path)}
    plot = re.compile(re.escape(outputs[0].stem) + r"\.\d+\.png")
    return [file for file in image_files(images) if file.resolve() not in tables and not plot.fullmatch(file.name)]


def _of_files(sources: Path, images: list[Path], options: dict[str, Any]) -> ForcedPhotometry:
    if not images:
        raise click.UsageError("Give at least one IMAGE to measure.")
    photometry = nova.Photometry.parse(given({name: options.pop(name) for name in nova.Photometry.model_fields}))
    model = common.chosen_model(options.pop("project"), options.pop("model"))
    with progress_bar() as progress:
        return nova.measure(
            sources, images, photometry=photometry, model=model, progress=progress, notify=_say, **options
        )


def _of_project(folder: Path, images: tuple[Path, ...], options: dict[str, Any]) -> ForcedPhotometry:
    from nova_engine.project.project import DATABASE_NAME

    if images and not (folder / DATABASE_NAME).exists():
        raise click.UsageError(f"{folder} is a folder. As SOURCES, give one image to detect on, or a table.")
    project, image = nova.Project.open(folder), options.pop("reference")
    usable = {name: options.pop(name) for name in ("comparison", "aligned", "device", "scheduler")}
    if images or any(value not in (False, ()) for value in given(options).values()):
        raise click.UsageError(
            "A project is measured on its own images, with its own model and settings. "
            "To use others, export its catalogue and give that as SOURCES."
        )
    with progress_bar() as progress:
        return nova.measure_project(project, image, progress=progress, notify=_say, **usable)


def _say(notice: str) -> None:
    from tqdm import tqdm

    with tqdm.external_write_mode():
        common.notify(notice)


def _describe_variables(measured: ForcedPhotometry, table: Table) -> None:
    """Print the listed sources that vary most, if the table holds any variability."""
    ranked = table[(table["VARIABILITY"] >= 0) & table.columns.get("LISTED", True)]
    if len(ranked := ranked[(-ranked["VARIABILITY"]).argsort(kind="stable")][:_VARIABLES_SHOWN]):
        click.echo(f"Comparison stars: {', '.join(map(str, measured.comparison))}")
        click.echo("Most variable (a constant source has about 1):")
    for number, x, y, variability in ranked["NUMBER", "X_IMAGE", "Y_IMAGE", "VARIABILITY"].iterrows():
        click.echo(f"  NUMBER {number} at ({x:.1f}, {y:.1f}) on {measured.sources.name}: {variability:.1f}")


@click.command("cross-match")
@click.argument("catalogue", type=PATH)
@click.argument("reference", type=PATH)
@click.option(
    "-o", "--output", "folder", type=PATH, callback=common.checked_folder, metavar="DIR", help="Where to write."
)
@click.option("--magnitude", metavar="COLUMN", help="Fit a zero point to this column of the reference.")
@click.option("--flux", default="FLUX_FIT", show_default=True, metavar="COLUMN", help="The fluxes to calibrate.")
@click.option(
    "--radius", type=float, help="The match radius in arcseconds, or in pixels with no WCS. [default: the FWHM]"
)
@click.option("--format", type=click.Choice(["fits", "ecsv", "csv", "vot"]), default="fits", show_default=True)
@position_options
@common.model_options
@common.threshold_option
@common.device_option
@common.hdu_options
def cross_match(
    catalogue: Path,
    reference: Path,
    folder: Path | None,
    format: str,
    project: Path | None,
    model: Path | None,
    **options: Any,
) -> None:
    """Compare CATALOGUE, or an image's detections, with a REFERENCE catalogue.

    It reports the astrometric offset, and the sources that each list lacks. With -o it writes them and a plot.
    """
    from nova_engine.io.files import frame_name

    match = nova.cross_match(catalogue, reference, model=common.chosen_model(project, model), **options)
    click.echo(match)
    for path in match.write(folder, frame_name(catalogue).partition(".cat")[0], format) if folder else ():
        click.echo(path)


@click.command("label-from-frames")
@project_argument
@click.option("--image", help="Compare the images that show this one's sky. [default: the first]")
@common.device_option
def label_from_frames(project: nova.Project, image: str | None, device: str) -> None:
    """Mark what repeats on the sky, and reject what stays with the detector. `nova undo` takes it all back."""
    with progress_bar() as progress:
        made = nova.label_from_other_frames(project, image, device, progress=progress, notify=_say)
    click.echo(made)


COMMANDS = [measure, cross_match, label_from_frames]
