"""The commands that editors and MCP hosts run."""

import click


@click.command()
def acp() -> None:
    """Serve an ACP editor on standard input and output."""
    raise click.ClickException("Not built yet.")


@click.command()
def mcp() -> None:
    """Serve an MCP host on standard input and output."""
    raise click.ClickException("Not built yet.")
