"""Commands that work on image files, with no project."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nova_engine as nova
from nova_engine.cli import common
from nova_engine.cli.common import PATH, given, notify, progress_bar

if TYPE_CHECKING:
    from nova_engine.batch.survey import Survey

overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Redo every catalogue, even one of another image of the same name."
)


@click.command()
@common.images_argument
@common.folder_option
@common.model_options
@common.threshold_option
@common.device_option
@common.hdu_options
@common.format_option
@common.photometry_options
@click.option("--no-photometry", is_flag=True, help="List the ellipses alone, which is faster.")
@click.option("--images", "with_images", is_flag=True, help="Also write NAME.model, NAME.residual and NAME.sky.fits.")
@click.option("--clumps", is_flag=True, help="Also list the clumps of large galaxies.")
@overwrite_option
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
def detect(
    images: tuple[Path, ...],
    folder: Path,
    project: Path | None,
    model: Path | None,
    no_photometry: bool,
    with_images: bool,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Write the model's detections to DIR/NAME.cat.fits. An IMAGE may be a folder."""
    from nova_engine.batch.survey import Survey

    photometry = nova.Photometry.parse(given({name: options.pop(name) for name in nova.Photometry.model_fields}))
    if with_images and no_photometry:
        raise nova.NovaError("The images come from the photometry's fit, so --images cannot go with --no-photometry.")
    model = common.chosen_model(project, model)
    if project and not no_photometry:
        from nova_engine.project.classifying import project_classifier

        options["classifier"] = project_classifier(nova.Project.open(project), options["device"], notify=notify)
    survey = Survey(model, photometry=None if no_photometry else photometry, images=with_images, **options)
    _run(survey, images, folder, scheduler)


@click.command()
@common.images_argument
@common.folder_option
@common.hdu_options
@click.option(
    "--preset",
    type=click.Choice(["SExtractor", "paper"]),
    default="SExtractor",
    show_default=True,
    help="SEP's settings.",
)
@click.option("--sigmas", "threshold", type=float, help="The threshold, in place of the preset's.")
@click.option("--minimum-area", type=int, help="In pixels, in place of the preset's.")
@click.option("--contrast", type=float, help="For deblending, in place of the preset's.")
@overwrite_option
def candidates(
    images: tuple[Path, ...],
    folder: Path,
    hdu: str | None,
    plane: int | None,
    preset: str,
    overwrite: bool,
    **changes: Any,
) -> None:
    """Write SEP's candidates to DIR/NAME.sep.fits."""
    from nova_engine.batch.survey import Survey
    from nova_engine.detection.candidates import SEP_PRESETS

    _run(
        Survey(None, sep=SEP_PRESETS[preset].replace(**given(changes)), hdu=hdu, plane=plane, overwrite=overwrite),
        images,
        folder,
    )


def _run(survey: Survey, images: tuple[Path, ...], folder: Path, scheduler: str | None = None) -> None:
    """Make each file's catalogue and report on it. A file that fails stops no other, and sets the exit status."""
    from tqdm import tqdm

    from nova_engine.batch.cluster import run_on_cluster
    from nova_engine.batch.survey import plan, run_here

    tasks, settled = plan(survey, images, folder)
    if tasks and not scheduler:
        survey.check()
    failed = False
    outcomes = run_on_cluster(survey, tasks, scheduler) if scheduler else run_here(survey, tasks)
    for outcome in tqdm(
        chain(settled, outcomes), total=len(settled) + len(tasks), disable=None, leave=False, unit="file"
    ):
        with tqdm.external_write_mode():
            for notice in outcome.notices:
                notify(notice)
            if outcome.error:
                click.ClickException(outcome.error).show()
            else:
                result = "up to date" if outcome.sources is None else f"{outcome.sources} sources"
                click.echo(f"{outcome.task.catalog}: {result}")
        failed |= bool(outcome.error)
    if failed:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("image", type=PATH)
@common.folder_option
@click.option(
    "-n", "count", default=2000, show_default=True, type=click.IntRange(50, 10**6), help="How many stars to inject."
)
@common.model_options
@common.threshold_option
@common.device_option
@common.hdu_options
@common.photometry_options
@common.seed_option
def completeness(
    image: Path,
    folder: Path,
    count: int,
    project: Path | None,
    model: Path | None,
    threshold: float | None,
    device: str,
    hdu: str | None,
    plane: int | None,
    seed: int,
    **photometry: Any,
) -> None:
    """Inject stars into IMAGE, and report how many Nova and SEP recover."""
    from nova_engine.evaluation.completeness import limits_in_words, write_completeness
    from nova_engine.io.files import as_frames, frame_name

    frame = next(as_frames(image, hdu, plane)).notify(notify)
    detector = nova.Detector(common.chosen_model(project, model), threshold, device)
    settings = nova.Photometry.parse(given(photometry))
    with progress_bar() as progress:
        table = nova.completeness(frame, detector, count, photometry=settings, seed=seed, progress=progress)
    click.echo(f"HDU {frame.hdu}. {limits_in_words(table)}")
    click.echo("\n".join(map(str, write_completeness(table, folder, frame_name(image)))))


@click.command()
@click.argument("catalogue", type=click.Path(path_type=Path, exists=True, dir_okay=False))
def send(catalogue: Path) -> None:
    """Send a .vot catalogue to TOPCAT or DS9 over SAMP."""
    from nova_engine.catalog.samp import send_catalog

    if catalogue.suffix != ".vot":
        raise nova.NovaError(f"{catalogue}: only a VOTable can be sent. Write one with --format vot.")
    click.echo(f"Programs that took it: {send_catalog(catalogue)}")


COMMANDS = [detect, candidates, completeness, send]
