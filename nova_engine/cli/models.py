"""Commands that make simulated fields, and a model from them."""

from pathlib import Path

import click

from nova_engine.cli.common import PATH, device_option, folder_option, progress_bar, seed_option, steps_option


@click.command()
@folder_option
@click.option("-n", "count", default=1, show_default=True, type=click.IntRange(min=1), help="How many fields.")
@click.option("--kind", help="survey, crowded or nebula. [default: any kind that the bundled model knows]")
@click.option("--size", default=512, show_default=True, type=click.IntRange(32, 4096), help="In pixels.")
@seed_option
def simulate(folder: Path, count: int, kind: str | None, size: int, seed: int) -> None:
    """Write simulated fields, each with a table of its true sources."""
    from nova_engine.workflows import simulate as workflow

    for number in range(seed, seed + count):
        path = folder / f"{kind or 'field'}-{number:02}.fits"
        truth = workflow.simulate(path, kind, size, number)
        truth.write(path.with_suffix(".truth.csv"), overwrite=True)
        click.echo(path)


@click.command()
@click.argument("model", type=PATH)
@steps_option
@seed_option
@device_option
def pretrain(model: Path, steps: int | None, seed: int, device: str) -> None:
    """Train MODEL on simulations. Run it again to resume."""
    from nova_engine.workflows import pretrain as workflow

    with progress_bar() as progress:
        workflow.pretrain(model, steps, seed, device, progress)
    click.echo(model)


COMMANDS = [simulate, pretrain]
