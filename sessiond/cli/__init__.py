"""The `sessiond` command. Results go to stdout, and all else to stderr."""

import os
import sys

import click

from sessiond.cli.lazy_group import LazyGroup
from sessiond.cli.render.help_pages import say_error
from sessiond.cli.render.output import say
from sessiond.core.errors import SessiondError
from sessiond.core.version import __version__
from sessiond.platform import terminal

# Each command's `module:attribute` under `sessiond.cli`. A module is imported only when it is used.
COMMANDS = {
    "acp": "commands.bridges:acp",
    "agent": "commands.agent:agent",
    "approval": "commands.approval:approval",
    "ask": "chat.commands:ask",
    "attachment": "commands.attachment:attachment",
    "browse": "commands.browse:browse",
    "chat": "chat.commands:chat",
    "completion": "commands.introspect:completion",
    "config": "commands.config:config",
    "db": "commands.db:db",
    "decide": "commands.decide:decide",
    "doctor": "commands.doctor:doctor",
    "eval": "commands.evaluate:evaluate",
    "export": "commands.transfer:export",
    "identity": "commands.purge:identity",
    "import": "commands.transfer:import_paths",
    "keys": "commands.keys:keys",
    "mcp": "commands.bridges:mcp",
    "memory": "commands.memory:memory",
    "models": "commands.models:models",
    "restart": "commands.restart:restart",
    "schema": "commands.introspect:schema",
    "search": "commands.search:search",
    "serve": "commands.serve:serve",
    "service": "commands.service:service",
    "setup": "setup.command:setup",
    "status": "commands.status:status",
    "stdio": "commands.bridges:stdio",
    "stop": "commands.serve:stop",
    "thread": "thread.group:thread",
    "token": "commands.token:token",
    "tool": "commands.tool:tool",
    "usage": "commands.usage:usage",
    "wrap": "commands.wrap:wrap",
}


@click.group(
    cls=LazyGroup,
    places=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="sessiond")
def root() -> None:
    """Host LLM conversations for desktop apps. Try `sessiond chat`, or `sessiond setup`."""


def main() -> None:
    terminal.prepare_streams()
    try:
        # On Windows, click would expand a `*` or a `%NAME%` in a person's message.
        sys.exit(root(prog_name="sessiond", standalone_mode=False, windows_expand_args=False) or 0)
    except click.ClickException as error:
        say_error(error)
        sys.exit(error.exit_code)
    except click.Abort:
        say("Aborted!", dim=False)
        sys.exit(1)
    except SessiondError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        if not terminal.is_broken_pipe(error):  # As when piped into `head`.
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
