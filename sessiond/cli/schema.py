"""Prints the protocol's schema."""

import click


@click.command()
def schema() -> None:
    """Print the RPC protocol as an OpenRPC document."""
    raise click.ClickException("Not built yet.")
