"""Starts a daemon in the background, for a client that finds none."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from sessiond.config.paths import Paths, private_folder
from sessiond.core.errors import Unavailable

T = TypeVar("T")

_PATIENCE_S = 60.0
_MAX_LOG_BYTES = 5 * 2**20
_LOST_THE_RACE = "already running"


async def launch_and_connect(paths: Paths, connect: Callable[[], Awaitable[T]]) -> T:
    daemon, log_start = await anyio.to_thread.run_sync(_spawn, paths)
    with anyio.move_on_after(_PATIENCE_S):
        for _ in range(200):  # Counts the tries that follow the daemon's exit.
            while True:
                try:
                    return await connect()
                except Unavailable:
                    await anyio.sleep(0.03)
                if daemon.poll() is not None:
                    break
            said = (await anyio.Path(paths.log).read_bytes())[log_start:].decode(errors="replace")
            if _LOST_THE_RACE not in said:  # Otherwise another is starting, and will answer soon.
                last_words = said.strip().rpartition("\n")[2].removeprefix("error: ")
                raise Unavailable(f"The daemon did not start: {last_words}", f"See {paths.log}.")
    raise Unavailable(f"The daemon does not answer on {paths.socket}.", f"See {paths.log}.")


def _program() -> list[str]:
    if not getattr(sys, "frozen", False):
        return [sys.executable, "-P", "-m", "sessiond"]
    # `sys.executable` is the app, which would start itself again and again.
    if installed := shutil.which("sessiond"):
        return [installed]
    raise Unavailable(
        "No daemon answers, and this frozen app finds no `sessiond` on its PATH to start.",
        "Install sessiond, or have the app use EmbeddedClient.",
    )


def _spawn(paths: Paths) -> tuple["subprocess.Popen[bytes]", int]:
    program = _program()
    try:
        private_folder(paths.data)
        if paths.log.exists() and paths.log.stat().st_size > _MAX_LOG_BYTES:
            paths.log.replace(paths.log.with_suffix(".log.1"))
        paths.log.touch(mode=0o600)
    except OSError as error:
        raise Unavailable(
            f"Cannot use {paths.data}: {error.strerror}.", "Set SESSIOND_HOME to a folder of yours."
        ) from None
    with paths.log.open("ab") as log:
        start = log.tell()
        daemon = subprocess.Popen(
            [*program, "serve"],
            env={**os.environ, "SESSIOND_SOCKET": str(paths.socket)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    # Or a daemon that ends before the app does would stay as a zombie.
    threading.Thread(target=daemon.wait, name="sessiond reaper", daemon=True).start()
    return daemon, start
