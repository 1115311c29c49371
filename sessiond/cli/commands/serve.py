"""The `serve` and `stop` commands."""

import faulthandler
import gc
import logging
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from sessiond.cli.render.output import fitted, say
from sessiond.config.paths import Paths
from sessiond.core.errors import Unavailable
from sessiond.platform import files, processes

_STOP_PATIENCE_S = 120
_ALLOCATIONS_PER_COLLECTION = 10_000
_DESCRIPTORS = 10_240
_LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


class _Wrapping(logging.Formatter):
    """Wraps the log between words, for a daemon that runs in a terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return fitted(super().format(record), sys.stderr, indent=4)


@click.command()
@click.option("--config", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--socket", type=click.Path(path_type=Path), help="Listen here.")
@click.option("--model", metavar="PROVIDER/ID", help="The default agent's model.")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]))
def serve(
    config: Path | None, socket: Path | None, model: str | None, log_level: str | None
) -> None:
    """Run the daemon in the foreground."""
    gc.disable()  # Collecting would take a fifth of the time that loading does.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]  # httpx's own CLI.
    from sessiond import daemon
    from sessiond.config.load import load_settings

    paths = Paths.from_environment()
    paths = replace(
        paths, config=config or paths.config, socket=(socket or paths.socket).absolute()
    )
    flags: dict[str, Any] = {"agents": {"default": {"model": model}}} if model else {}
    if log_level:
        flags["daemon"] = {"log_level": log_level}
    load = partial(load_settings, paths.config, flags)
    settings = load()
    gc.freeze()  # What is loaded by now stays, so collections need not walk it.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    gc.enable()

    if sys.stderr:
        faulthandler.enable()  # It writes the names of files and functions, and no values.
    files.make_new_files_private()
    processes.end_children_with_this_process()
    processes.raise_open_file_limit(_DESCRIPTORS)  # The usual 1,024 is soon used up.
    # A worker thread that computes would otherwise hold up the event loop for 5 ms at a time.
    sys.setswitchinterval(0.0005)
    # Libraries stay at warnings: below that they log URLs, statements and their parameters.
    logging.basicConfig(format=_LOG_FORMAT, level=logging.WARNING)
    # The format shows none of these, and logging's own guide says to turn them off in this way.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    if sys.stderr and sys.stderr.isatty():
        logging.root.handlers[0].setFormatter(_Wrapping(_LOG_FORMAT))
    logging.getLogger("sessiond").setLevel(settings.daemon.log_level.upper())
    processes.run_event_loop(daemon.serve, settings, paths, load)
    processes.exit_if_threads_linger()


@click.command()
def stop() -> None:
    """Stop the daemon, letting replies that are streaming finish."""
    from sessiond.cli.running import wait_for_socket
    from sessiond.client.sync import Client

    wait_for_socket()
    try:
        with Client() as host:
            status = host.status()
            host.call("daemon/stop")
    except Unavailable:
        say("No daemon is running.")
        return
    pid, deadline = status.pid, time.monotonic() + _STOP_PATIENCE_S
    while processes.is_alive(pid):
        if time.monotonic() > deadline:
            raise Unavailable(f"The daemon (pid {pid}) has not stopped yet.", "See its log.")
        time.sleep(0.03)
    say("Stopped.")
    if status.problem:
        say(status.problem.message)
        say(status.problem.hint)
