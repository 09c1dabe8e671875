"""Commands that measure one list of sources on many images."""

import click

COMMANDS: list[click.Command] = []
