"""Commands that simulate fields, train a model from random weights, and score one."""

import json
from pathlib import Path

import click

import nova_engine as nova
from nova_engine.cli import common
from nova_engine.cli.common import PATH, given, progress_bar


@click.command()
@common.folder_option
@click.option("-n", "count", default=1, show_default=True, type=click.IntRange(min=1), help="How many fields.")
@click.option("--kind", help="survey, crowded or nebula. [default: any kind that the bundled model knows]")
@click.option("--size", default=512, show_default=True, type=click.IntRange(32, 4096), help="The side, in pixels.")
@common.seed_option
def simulate(folder: Path, count: int, kind: str | None, size: int, seed: int) -> None:
    """Write simulated fields, each with a table of its true sources."""
    from nova_engine.simulation import files as workflow

    for number in range(seed, seed + count):
        path = folder / f"{kind or 'field'}-{number:02}.fits"
        truth = workflow.simulate(path, kind, size, number)
        truth.write(path.with_suffix(".truth.csv"), overwrite=True)
        click.echo(path)


@click.command()
@click.argument("model", type=PATH)
@click.option("--from", "start", type=PATH, metavar="MODEL", help="Start from this model's weights, not random ones.")
@common.steps_option
@common.seed_option
@common.device_option
def pretrain(model: Path, start: Path | None, steps: int | None, seed: int, device: str) -> None:
    """Train MODEL on simulations. Run it again to resume."""
    from nova_engine.pretraining import pretrain as workflow

    with progress_bar() as progress:
        workflow.pretrain(model, steps, seed, device, progress=progress, start=start)
    click.echo(model)


@click.command()
@click.argument("data", type=PATH)
@common.folder_option
@click.option("--config", default="compact", show_default=True, help="compact, paper, or a TOML file.")
@click.option(
    "--split",
    type=click.IntRange(1, 2),
    default=1,
    show_default=True,
    help="Remove labels per image (1) or overall (2).",
)
@click.option(
    "--remove", "removed", type=float, default=0.0, metavar="PERCENT", help="How many of the labels to remove."
)
@common.steps_option
@click.option("--seed", type=click.IntRange(min=0), help="The random seed. [default: the configuration's]")
@common.device_option
def train(
    data: Path, folder: Path, config: str, split: int, removed: float, steps: int | None, seed: int | None, device: str
) -> None:
    """Train on a labelled folder, and score on its test part. Run it again to resume."""
    from nova_engine.training.config import read_config
    from nova_engine.training.loop import is_first_process

    settings = read_config(config).replace(**given({"steps": steps, "seed": seed}))
    with progress_bar(is_first_process()) as progress:
        model = nova.train(data, folder, settings, split, removed, device, progress=progress)
    if is_first_process():
        click.echo(model)
        if (data / "test").is_dir():
            _evaluate(data, model, folder, 1.0, device)


@click.command()
@click.argument("data", type=PATH)
@click.option(
    "-o",
    "--output",
    "folder",
    type=PATH,
    callback=common.checked_folder,
    metavar="DIR",
    help="Where to write the figures and a plot.",
)
@common.model_options
@click.option("--scale", type=click.FloatRange(0.1, 20), default=1.0, help="Multiply the model's axes by this.")
@common.device_option
def evaluate(
    data: Path, folder: Path | None, project: Path | None, model: Path | None, scale: float, device: str
) -> None:
    """Print a model's mAP and recall on a labelled folder, as JSON."""
    _evaluate(data, common.chosen_model(project, model), folder, scale, device)


def _evaluate(data: Path, model: Path, folder: Path | None, scale: float, device: str) -> None:
    with progress_bar() as progress:
        report = nova.evaluate(data, model, folder, scale, device, progress=progress)
    click.echo(json.dumps(report, indent=2))


COMMANDS = [simulate, pretrain, train, evaluate]
