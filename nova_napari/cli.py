"""The `nova` program: the engine's commands, and the one that opens a window."""

from pathlib import Path

import click

from nova_engine.cli import main

__all__ = ["main"]


@main.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[IMAGE... | PROJECT]")
def gui(paths: tuple[Path, ...]) -> None:
    """Open napari with the Nova panel, on a sample if given nothing."""
    from nova_napari.app import run

    run(list(paths))
