"""The commands that editors, MCP hosts and apps run."""

import sys
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import Any

import click

from sessiond.cli.options import identity_option
from sessiond.cli.render.output import say
from sessiond.config.extras import how_to_get
from sessiond.core.errors import InvalidParams, Unavailable
from sessiond.platform.terminal import is_pipe_or_terminal

_agent_option = click.option(
    "--agent", default="default", show_default=True, help="The agent of new threads."
)
_model_option = click.option("--model", metavar="PROVIDER/ID", help="The model of new threads.")


@click.command()
@_agent_option
@_model_option
@identity_option
def acp(**options: Any) -> None:
    """Serve an ACP editor, such as Zed, on standard input and output."""
    _require("acp")
    for stream in (sys.stdin, sys.stdout):
        if not is_pipe_or_terminal(stream):
            raise InvalidParams(
                "`sessiond acp` needs pipes for its input and output.",
                "Name it as an agent in an editor's settings.",
            )
    from sessiond.bridges.acp.agent import serve

    _run(serve, options)


@click.command()
@_agent_option
@_model_option
@identity_option
@click.option("--review", is_flag=True, help="Hold what the host remembers until you approve it.")
def mcp(review: bool, **options: Any) -> None:
    """Serve history, memory and agents to an MCP host, on standard input and output."""
    _require("mcp")
    from sessiond.bridges.mcp.server import serve

    _run(lambda binding: serve(binding, review), options)


@click.command()
def stdio() -> None:
    """Serve the whole RPC on standard input and output, starting the daemon if need be.

    It ends once its input has closed and every request is answered.
    """
    import anyio

    from sessiond.bridges.stdio import relay

    if sys.stdin is None:
        raise InvalidParams("`sessiond stdio` has no standard input.", "Give it a pipe or a file.")
    if sys.stdin.isatty():
        say("Waiting for JSON-RPC, one request to a line. Ctrl-D leaves.")
    anyio.run(relay, sys.stdin.fileno(), sys.stdout.fileno())


def _require(extra: str) -> None:
    if find_spec(extra) is None:
        raise Unavailable(
            f"`sessiond {extra}` needs the `{extra}` extra.",
            f"{how_to_get(extra)}.",
        )


def _run(serve: Callable[[Any], Awaitable[None]], options: dict[str, Any]) -> None:
    """Run a bridge with a client of the daemon.

    The daemon is reached on first use, so that a failure is an answer that the user is shown.
    """
    import anyio

    from sessiond.bridges.binding import Binding
    from sessiond.client.aio import AsyncClient

    async def run() -> None:
        host = AsyncClient(start=True)
        try:
            await serve(Binding(host, **options))
        finally:
            await host.close()

    if sys.stdin.isatty():
        say("Waiting for JSON-RPC. An editor or a host should run this command; Ctrl-D leaves.")
    anyio.run(run)
