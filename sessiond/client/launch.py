"""Starts a daemon in the background, for a client that finds none."""

import os
import shutil
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, CompletedProcess
from typing import TypeVar

import anyio

from sessiond.config.paths import Paths, private_folder
from sessiond.core.errors import Unavailable
from sessiond.platform import files, frozen, processes

T = TypeVar("T")

_PATIENCE_S = 60.0
_RIVAL_PATIENCE_S = 2.0
_MAX_LOG_BYTES = 5 * 2**20
_LOST_THE_RACE = "already running"


async def launch_and_connect(paths: Paths, connect: Callable[[], Awaitable[T]]) -> T:
    """Start a daemon, and call `connect` until it or a rival that won the race answers."""
    with anyio.move_on_after(_PATIENCE_S):
        while True:
            daemon, log_start = await anyio.to_thread.run_sync(_spawn, paths)
            with closing(daemon), suppress(Unavailable):
                return await _keep_trying(connect, daemon.has_ended)
            said = (await anyio.Path(paths.log).read_bytes())[log_start:].decode(errors="replace")
            if _LOST_THE_RACE not in said:
                last_words = said.strip().rpartition("\n")[2].removeprefix("error: ")
                raise Unavailable(f"The daemon did not start: {last_words}", f"See {paths.log}.")
            # The other is starting and will answer soon, or is stopping and will make room.
            with suppress(Unavailable):
                until = anyio.current_time() + _RIVAL_PATIENCE_S
                return await _keep_trying(connect, partial(_is_past, until))
    raise Unavailable(f"The daemon does not answer on {paths.socket}.", f"See {paths.log}.")


async def run_command(paths: Paths, *arguments: str) -> CompletedProcess[bytes]:
    """Run a command of the program that would be started as the daemon, on this socket."""
    command, environ = [*_program(), *arguments], _environment(paths)
    return await anyio.run_process(
        command, stdin=DEVNULL, env=environ, check=False, creationflags=processes.NO_WINDOW
    )


async def _keep_trying(connect: Callable[[], Awaitable[T]], is_hopeless: Callable[[], bool]) -> T:
    while True:
        is_last = is_hopeless()
        try:
            return await connect()
        except Unavailable:
            if is_last:
                raise
        await anyio.sleep(0.03)


def _is_past(instant: float) -> bool:
    return anyio.current_time() >= instant


def _program() -> list[str]:
    is_app = frozen.is_frozen() and not frozen.is_bundle()
    if is_app and (installed := shutil.which("sessiond")):
        return [installed]
    if frozen.can_run_modules():  # Otherwise the app would start itself again and again.
        return frozen.module_command("sessiond")
    raise Unavailable(
        "No daemon answers, and this frozen app finds no `sessiond` on its PATH to start.",
        "Install sessiond, or have the app use EmbeddedClient.",
    )


def _environment(paths: Paths) -> dict[str, str]:
    environ = {**frozen.outside_environment(os.environ), "SESSIOND_SOCKET": str(paths.socket)}
    if home := environ.get("SESSIOND_HOME"):  # The daemon may start in another folder.
        environ["SESSIOND_HOME"] = str(Path(home).expanduser().absolute())
    return environ


def _spawn(paths: Paths) -> tuple[processes.Detached, int]:
    """Start the daemon. Return it, and where its log begins."""
    program = _program()
    try:
        private_folder(paths.data)
        if paths.log.exists() and paths.log.stat().st_size > _MAX_LOG_BYTES:
            with suppress(PermissionError):  # On Windows, while someone is reading it.
                paths.log.replace(paths.log.with_suffix(".log.1"))
        log = files.open_log(paths.log)
    except OSError as error:
        raise Unavailable(
            f"Cannot use {paths.data}: {error.strerror}.", "Set SESSIOND_HOME to a folder of yours."
        ) from None
    environ = _environment(paths)
    with log:
        start = log.tell()
        return processes.Detached([*program, "serve"], environ, log), start
