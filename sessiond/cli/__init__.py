"""The `sessiond` command. Results go to stdout, and all else to stderr."""

import os
import sys

import click

from sessiond.cli.lazy import LazyGroup
from sessiond.cli.output import say
from sessiond.core.errors import SessiondError
from sessiond.core.version import __version__

# Each command's `module:attribute` in this package. A module is imported only when it is used.
COMMANDS = {
    "acp": "bridges:acp",
    "agent": "agent:agent",
    "approval": "approval:approval",
    "ask": "chat:ask",
    "chat": "chat:chat",
    "completion": "completion:completion",
    "config": "config:config",
    "db": "db:db",
    "decide": "decide:decide",
    "doctor": "doctor:doctor",
    "eval": "evaluate:evaluate",
    "export": "transfer:export",
    "identity": "purge:identity",
    "import": "transfer:import_paths",
    "mcp": "bridges:mcp",
    "memory": "memory:memory",
    "schema": "schema:schema",
    "search": "search:search",
    "serve": "daemon:serve",
    "service": "service:service",
    "status": "status:status",
    "stop": "daemon:stop",
    "thread": "thread:thread",
    "tool": "tool:tool",
    "usage": "usage:usage",
}


@click.group(
    cls=LazyGroup,
    places=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="sessiond")
def root() -> None:
    """Host LLM conversations for desktop apps. Try `sessiond chat`."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # An ASCII locale is nearly always one that nobody chose, as under cron.
        encoding = "utf-8" if stream.encoding == "ascii" else stream.encoding
        stream.reconfigure(encoding=encoding, errors="replace")  # type: ignore[union-attr]
    try:
        root(prog_name="sessiond")
    except SessiondError as error:
        say(f"error: {error}")
        sys.exit(1)
    except BrokenPipeError:  # As when piped into `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
