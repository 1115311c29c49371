"""import and export."""

import click

COMMANDS: list[click.Command] = []
