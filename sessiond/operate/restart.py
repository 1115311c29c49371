"""Replaces the running daemon by one of this installation, once its turns have ended.

It asks of the old daemon only what the first release could answer.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from sessiond.client.aio import AsyncClient
from sessiond.client.launch import launch_and_connect
from sessiond.config.paths import Paths
from sessiond.config.settings import Settings
from sessiond.core.errors import Busy, Conflict, Unavailable
from sessiond.core.version import __version__, is_older
from sessiond.operate import service
from sessiond.operate.checks import checked_settings
from sessiond.platform import processes
from sessiond.protocol.results import Status
from sessiond.store.sqlite import file_lock

_PATIENCE_S = 120.0
_POLL_S = 0.05
_ATTEMPTS = 3
"""An app that starts a daemon whenever none answers may get its older one in first."""


class Outcome(NamedTuple):
    """Whether a daemon was restarted, and the version and process of the one that runs now."""

    restarted: bool
    version: str | None = None
    pid: int | None = None


async def restart(
    paths: Paths, if_older: bool, wait_s: float, interrupt: bool, say: Callable[[str], None]
) -> Outcome:
    """Restart the daemon, if one runs. Every check comes before it is told to stop."""
    try:
        old = await _status(paths)
    except Unavailable:
        if file_lock.owner(paths) == file_lock.DAEMON:
            raise
        return Outcome(False)
    if if_older and not is_older(old.version, __version__):
        return Outcome(False, old.version, old.pid)
    settings, manager = checked_settings(paths.config), service.manager(paths)
    for _ in range(_ATTEMPTS):
        _check(old, paths, settings)
        is_service = bool(manager.installed()) and manager.runs(old.pid)
        await _stop_when_idle(old, paths, wait_s, interrupt, say)
        if is_service:
            manager.start_again()
        new = await (_answer(paths) if is_service else _launch(paths))
        if not is_older(new.version, __version__):
            return Outcome(True, new.version, new.pid)
        if is_service:
            raise Conflict(
                f"The service started version {new.version}, and this command is {__version__}.",
                "Run `sessiond service install`, so that the service runs this installation.",
            )
        old = new
    raise Conflict(
        f"Another app keeps starting version {old.version}, and this command is {__version__}.",
        "Upgrade or close that app, and run `sessiond restart` again.",
    )


def _check(old: Status, paths: Paths, settings: Settings) -> None:
    """Refuse if the new daemon would be an older one, or would not serve the same data."""
    if is_older(__version__, old.version):
        raise Conflict(
            f"The daemon is version {old.version}, newer than this command's {__version__}.",
            "It serves older clients as it is. To restart it, use its own `sessiond` command.",
        )
    is_same = settings.database.url or Path(old.database).resolve() == paths.database.resolve()
    if not is_same or file_lock.owner(paths) != file_lock.DAEMON:
        raise Conflict(
            f"The daemon on {paths.socket} has {old.database}, and a new one would not.",
            "Give this command the daemon's own SESSIOND_HOME and settings.",
        )
    if old.daemons > 1 and is_older(old.version, __version__):
        raise Conflict(
            f"{old.daemons} daemons share the database, and cannot be upgraded one at a time.",
            "Stop them all, take a `pg_dump`, and start the new release.",
        )
    if not settings.database.url and not paths.database.exists():
        raise Conflict(
            f"{paths.database} has gone, so a new daemon would start with no data.",
            "Run `sessiond status`, which says how to have it back.",
        )


async def _stop_when_idle(
    old: Status, paths: Paths, wait_s: float, interrupt: bool, say: Callable[[str], None]
) -> None:
    # With no reconnecting, the stop can reach only the daemon that was checked.
    async with AsyncClient(paths.socket, reconnect_s=0) as host:
        deadline, status = anyio.current_time() + wait_s, await host.status()
        if status.pid != old.pid:
            return
        if (busy := _busy_threads(status)) and wait_s:
            say(f"Waiting up to {wait_s:g} s for the work in {_threads(busy)} to end.")
        while busy and anyio.current_time() < deadline:
            await anyio.sleep(_POLL_S)
            busy = _busy_threads(await host.status())
        if busy and not interrupt:
            raise Busy(
                f"The daemon is still working in {_threads(busy)}, and was left running.",
                "See `sessiond status`. Try again later, or restart with the `interrupt` option.",
            )
        await host.call("daemon/stop")
    with anyio.move_on_after(_PATIENCE_S):
        while processes.is_alive(old.pid):
            await anyio.sleep(_POLL_S)
        return
    raise Unavailable(f"The daemon (pid {old.pid}) has not stopped yet.", "See its log.")


def _busy_threads(status: Status) -> int:
    """Count the threads at work. One that waits for a person goes on waiting after a restart."""
    asking = {
        thread for each in status.pending_approvals for thread in (each.thread_id, each.subagent_id)
    }
    return sum(lock.thread_id not in asking for lock in status.locks)


def _threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count:,} threads"


async def _status(paths: Paths) -> Status:
    async with AsyncClient(paths.socket, reconnect_s=0) as host:
        return await host.status()


async def _launch(paths: Paths) -> Status:
    with suppress(Unavailable):  # Someone else has started one.
        return await _status(paths)
    return await launch_and_connect(paths, lambda: _status(paths))


async def _answer(paths: Paths) -> Status:
    with anyio.move_on_after(_PATIENCE_S):
        while True:
            with suppress(Unavailable):
                return await _status(paths)
            await anyio.sleep(_POLL_S)
    raise Unavailable(
        f"The service was started, but does not answer on {paths.socket}.", "See its log."
    )
