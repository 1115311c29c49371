"""The `restart` command."""

import sys

import click

from sessiond.cli.options import json_option
from sessiond.cli.render.output import emit_json, say
from sessiond.config.paths import Paths
from sessiond.core.errors import SessiondError, error_record


@click.command()
@click.option("--if-older", is_flag=True, help="Only if the daemon is older than this command.")
@click.option(
    "--wait",
    type=click.FloatRange(min=0),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for running turns.",
)
@click.option("--interrupt", is_flag=True, help="After that wait, restart rather than give up.")
@json_option
def restart(if_older: bool, wait: float, interrupt: bool, as_json: bool) -> None:
    """Let running turns end, then replace the daemon by one of this version."""
    import anyio

    from sessiond.cli.running import wait_for_socket
    from sessiond.operate import restart

    try:
        wait_for_socket()
        done = anyio.run(restart.restart, Paths.from_environment(), if_older, wait, interrupt, say)
    except SessiondError as error:
        if not as_json:
            raise
        emit_json({"error": error_record(error)})
        sys.exit(1)
    if as_json:
        emit_json(done._asdict())
    elif done.restarted:
        say(f"Restarted. The daemon is version {done.version}, pid {done.pid}.")
    elif done.version:
        say(f"The daemon is version {done.version}, and was left running.")
    else:
        say("No daemon is running.")
