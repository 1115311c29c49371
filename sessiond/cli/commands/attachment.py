"""The `attachment` command."""

import sys
from typing import BinaryIO

import click

from sessiond.cli.options import full_id, inspecting


@click.command()
@click.argument("attachment_id", metavar="ATTACHMENT")
@click.option("--output", "-o", type=click.File("wb"), help="The file to write.  [default: a pipe]")
def attachment(attachment_id: str, output: BinaryIO | None) -> None:
    """Save an attached or generated file, by the id that `thread show` gives."""
    if output is None and sys.stdout.isatty():
        raise click.UsageError("Give --output FILE, or pipe it somewhere.")
    with inspecting() as host:
        data = host.read_attachment(full_id("att", attachment_id)).data
    (output or sys.stdout.buffer).write(data)
