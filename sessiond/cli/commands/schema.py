"""Prints the protocol's schema."""

import click

from sessiond.cli.render.output import emit_json


@click.command()
def schema() -> None:
    """Print the RPC protocol as an OpenRPC document."""
    from sessiond.server.handlers import METHODS
    from sessiond.server.openrpc import document

    emit_json(document(METHODS))
