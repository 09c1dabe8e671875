"""Commands for a project's models."""

from pathlib import Path

import click

import nova_engine as nova
from nova_engine.cli import common
from nova_engine.cli.common import PATH, progress_bar, project_argument


@click.command()
@project_argument
@click.option("--thorough", is_flag=True, help="Train four times as long.")
@common.steps_option
@common.seed_option
@common.device_option
def retrain(project: nova.Project, thorough: bool, steps: int | None, seed: int, device: str) -> None:
    """Learn from the project's labels, as the Retrain button does."""
    with progress_bar() as progress:
        nova.retrain(project, steps, seed, device, thorough, progress=progress)
    new = project.models.history()[-1]
    click.echo(f"Model {new.number}: {new.summary}")
    _say_which(project)


@click.command()
@project_argument
def models(project: nova.Project) -> None:
    """List the project's models. A star marks the one in use."""
    in_use, base = project.models.in_use(), project.models.base()
    for record in project.models.history():
        details = f"{record.created} UTC  {record.summary}" if record.number else "bundled"
        role = "  (Retrain starts from this one)" if record == base else ""
        click.echo(f"{'*' if record == in_use else ' '} {record.number}  {details}{role}")


@click.command("use-model")
@project_argument
@click.argument("model")
@click.option("--base", is_flag=True, help="Make Retrain start from it too. A model file always becomes the base.")
def use_model(project: nova.Project, model: str, base: bool) -> None:
    """Use one of the project's models, by its number, or a copy of a model file."""
    if model.isdecimal():
        project.models.use(int(model))
        if base:
            project.models.set_base(int(model))
    else:
        nova.Detector(model, device="cpu")
        project.models.take_in(Path(model))
    _say_which(project)


@click.command("roll-back")
@project_argument
def roll_back(project: nova.Project) -> None:
    """Go back to the model before the one in use."""
    project.models.roll_back()
    _say_which(project)


@click.command("export-model")
@project_argument
@click.argument("file", type=PATH)
@click.option("--number", type=int, help="Which model. [default: the one in use]")
def export_model(project: nova.Project, file: Path, number: int | None) -> None:
    """Copy a model to FILE, for another project or for detect --model."""
    project.models.export(file, number)
    click.echo(file)


def _say_which(project: nova.Project) -> None:
    click.echo(f"The project now uses {project.models.current()}")


COMMANDS = [retrain, models, use_model, roll_back, export_model]
