"""The whole host, on a thread and an event loop of its own, so that a busy app cannot stall it.

It owns its data folder as a daemon does, and listens on that folder's socket. It leaves signals,
logging and the process's limits to the app.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NoReturn

import anyio
import anyio.lowlevel
from pydantic import ValidationError

from sessiond import daemon
from sessiond.config.load import load_settings
from sessiond.config.paths import Paths
from sessiond.config.settings import Settings
from sessiond.core.clock import Clock
from sessiond.core.errors import ConfigError, Conflict, sole
from sessiond.platform import processes
from sessiond.server.handlers import METHODS
from sessiond.server.methods import Methods


class HostThread:
    """Runs the host on a thread of its own.

    `start` and `stop` block, and do nothing if that is done already.
    """

    def __init__(
        self, paths: Paths, settings: dict[str, Any], outside: daemon.Outside = daemon.REAL
    ) -> None:
        self.paths = paths
        self._settings = settings
        self._outside = outside
        self._changing = threading.Lock()
        self._running: tuple[Callable[[], None], Future[None]] | None = None

    def start(self) -> None:
        with self._changing:
            if self._running is None:
                ready: Future[Callable[[], None]] = Future()
                ended: Future[None] = Future()
                threading.Thread(
                    target=self._run, args=(ready, ended), name="sessiond host", daemon=True
                ).start()
                self._running = ready.result(), ended

    def stop(self) -> None:
        with self._changing:
            if self._running:
                (ask_to_stop, ended), self._running = self._running, None
                with suppress(anyio.RunFinishedError):  # It has failed, and `ended` says why.
                    ask_to_stop()
                ended.result()

    def _run(self, ready: Future[Callable[[], None]], ended: Future[None]) -> None:
        try:
            processes.run_event_loop(self._serve, ready)
        except Exception as error:
            (ended if ready.done() else ready).set_exception(self._explained(sole(error)))
        else:
            ended.set_result(None)

    async def _serve(self, ready: Future[Callable[[], None]]) -> None:
        methods = Methods(METHODS)
        methods["daemon/stop"] = METHODS["daemon/stop"]._replace(handler=_refuse_to_stop)
        loop = anyio.lowlevel.current_token()
        load = self.read_settings
        running = daemon.running(load(), self.paths, Clock(), load, None, methods, self._outside)
        async with running as (_, stop):
            ready.set_result(lambda: anyio.from_thread.run_sync(stop.set, token=loop))
            await stop.wait()

    def read_settings(self) -> Settings:
        """Read the config file and the environment, and lay the app's settings over them."""
        try:
            return load_settings(self.paths.config, self._settings)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            raise ConfigError(
                f"In `settings`, {key}: {problem['msg']}.",
                "It takes the tables and keys of config.toml, as nested dicts.",
            ) from None

    def _explained(self, error: Exception) -> Exception:
        if not isinstance(error, Conflict):
            return error
        return Conflict(
            f"A host cannot be embedded on {self.paths.data}, which has an owner. {error.message}",
            f"Connect to it with Client({str(self.paths.socket)!r}), or give another `home`.",
        )


def checked_tables(settings: dict[str, Any] | None) -> dict[str, Any]:
    """Refuse an app's `settings` that are not a dict, such as the path of a file."""
    if not isinstance(settings, dict | None):
        raise ConfigError(
            f"`settings` is a {type(settings).__name__}.",
            "Give the tables of config.toml as nested dicts, as `tomllib` reads them.",
        )
    return settings or {}


async def _refuse_to_stop(*ignored: object) -> NoReturn:
    raise Conflict(
        f"This host is embedded in an app (pid {os.getpid()}), and stops with it.",
        "Close that app.",
    )
