"""The `nova` commands that need no display. Each imports its workflow when it runs, so that help is instant."""

import io
import sys
from typing import Any

import click

from nova_engine.cli import images, labels, measure, models, projects, review, training
from nova_engine.errors import OUT_OF_MEMORY, USER_ERRORS, is_out_of_memory
from nova_engine.startup import collect_seldom

_GROUPS = (images, measure, projects, labels, review, models, training)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly when a reader such as `head` has had enough.
        except USER_ERRORS as error:
            raise click.ClickException(str(error)) from error
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise click.ClickException(OUT_OF_MEMORY) from error


@click.group(
    cls=_Commands,
    commands=[command for group in _GROUPS for command in group.COMMANDS],
)
@click.version_option(package_name="napari-nova", prog_name="Nova")
def main() -> None:
    """Find the sources in astronomical images, and teach the detector by example."""
    collect_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file name need not be valid UTF-8.
        sys.stdout.reconfigure(errors="surrogateescape")
