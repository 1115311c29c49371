"""The `sessiond` command. Results go to stdout, and all else to stderr."""

import os
import sys

import click

from sessiond.cli import (
    agent,
    approval,
    chat,
    config,
    daemon,
    db,
    doctor,
    memory,
    purge,
    service,
    thread,
    tool,
    transfer,
)
from sessiond.cli.output import say
from sessiond.core.errors import SessiondError
from sessiond.core.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="sessiond")
def root() -> None:
    """Host LLM conversations for desktop apps. Try `sessiond chat`."""


for command in (daemon.serve, daemon.status, daemon.stop, chat.chat, chat.ask):
    root.add_command(command)
for group in (
    thread.thread,
    memory.memory,
    agent.agent,
    approval.approval,
    tool.tool,
    *transfer.COMMANDS,
):
    root.add_command(group)
root.add_command(purge.identity)
thread.thread.add_command(purge.redact)
for command in (config.config, db.db, doctor.doctor, service.service):
    root.add_command(command)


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
