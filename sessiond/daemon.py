"""Wires the daemon together, and handles its start, its readiness and its stop."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple, cast

import anyio
from anyio.abc import TaskGroup

from sessiond.config.extras import require_a2a, require_http
from sessiond.config.keys import Keys
from sessiond.config.paths import Paths
from sessiond.config.settings import DatabaseSettings, Settings
from sessiond.core import workers
from sessiond.core.clock import Clock
from sessiond.core.errors import ConfigError, loggable, sole
from sessiond.core.version import __version__
from sessiond.memory.backend import MemoryBackend
from sessiond.memory.database import DatabaseBackend
from sessiond.memory.plugin_loader import IsolatedBackend
from sessiond.platform import processes, streams, systemd
from sessiond.platform.streams import Listening
from sessiond.prompt.tokens import TokenCounter
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.catalogue.server_lists import ServerLists
from sessiond.providers.endpoints import Endpoints
from sessiond.providers.gateway import Gateway
from sessiond.providers.local.supervisor import LocalModels
from sessiond.runtime.config import Config
from sessiond.runtime.host import Host, Resources
from sessiond.runtime.ownership import ThreadOwnership
from sessiond.server.daemon_socket import DaemonSocket
from sessiond.server.handlers import METHODS
from sessiond.server.methods import Daemon, Methods
from sessiond.server.upkeep import serve_and_watch
from sessiond.store.database import Database
from sessiond.store.sqlite.database import open_database
from sessiond.store.sqlite.file_lock import owning
from sessiond.store.sqlite.upgrade import upgrade
from sessiond.tools.mcp_servers import McpServers
from sessiond.tracing import spans
from sessiond.tracing.choice import tracing
from sessiond.tracing.model_calls import TracedGateway

log = logging.getLogger(__name__)

_STOP_S = 20
"""How long a stop may take after its grace. Then the process ends as in a crash, which is safe."""


class Running(NamedTuple):
    """A daemon that is serving, and the event that stops it."""

    daemon: Daemon
    stop: anyio.Event
    """Asks it to stop."""


class Outside(NamedTuple):
    """A daemon's environment variables and its way to models. `sessiond.testing` replaces both."""

    environ: Mapping[str, str] = os.environ
    endpoints: Callable[[LocalModels, Keys], Endpoints] = Endpoints


REAL = Outside()


async def serve(settings: Settings, paths: Paths, load: Callable[[], Settings]) -> None:
    """Run until SIGTERM, SIGINT or `daemon/stop`. SIGHUP reloads the settings."""
    inherited = streams.inherited()
    config: Config | None = None

    def patience_s() -> float:
        return (config.settings if config else settings).daemon.shutdown_grace_s + _STOP_S

    try:
        with (
            processes.receive_daemon_signals() as signals,
            processes.stop_deadline(patience_s) as start_deadline,
        ):
            async with (
                running(settings, paths, Clock(), load, inherited) as (daemon, stop),
                anyio.create_task_group() as tasks,
            ):
                config = daemon.host.config

                async def reload() -> None:
                    with suppress(ConfigError):  # It has been logged.
                        await daemon.host.reloader.reload()

                async def watch() -> None:
                    async for received in signals:
                        if processes.is_reload_signal(received):
                            tasks.start_soon(reload)  # One that hangs must not hide a stop.
                        else:
                            stop.set()

                tasks.start_soon(watch)
                systemd.notify("READY=1")
                await stop.wait()
                start_deadline()
                systemd.notify("STOPPING=1")
                tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise sole(group) from None


@asynccontextmanager
async def running(
    settings: Settings,
    paths: Paths,
    clock: Clock,
    load: Callable[[], Settings],
    inherited: Listening | None = None,
    methods: Methods = METHODS,
    outside: Outside = REAL,
) -> AsyncIterator[Running]:
    """Start a daemon, and yield it once it is ready to serve. `load` reads the settings again."""
    asyncio.get_running_loop().set_exception_handler(report_fault)
    async with AsyncExitStack() as stack:
        ownership = stack.enter_context(owning(paths))
        await stack.enter_async_context(tracing(settings.tracing, outside.environ))
        database = await stack.enter_async_context(_opened(paths, settings.database))
        if settings.http.listen:  # Once there is a socket, a client takes a failure for a crash.
            http = await workers.run(_http_listener, settings.http.a2a)
            http.bound(settings.http.listen).close()
        sockets = DaemonSocket(paths.socket, paths.socket_in_data, inherited)
        stack.callback(sockets.close)
        closing = await stack.enter_async_context(AsyncExitStack())
        tasks = await stack.enter_async_context(anyio.create_task_group())
        stack.callback(tasks.cancel_scope.cancel)

        keys = Keys(paths.keys, outside.environ)
        endpoints = outside.endpoints(LocalModels(tasks, paths.models, settings.offline), keys)
        closing.push_async_callback(endpoints.close)  # Once no task can be using them.
        catalogue = Catalogue(ServerLists(paths.model_lists, endpoints, clock, tasks), clock)
        resources = Resources(
            config=Config(settings, catalogue),
            load=load,
            clock=clock,
            database=database,
            counter=TokenCounter(),
            keys=keys,
            catalogue=catalogue,
            gateway=(TracedGateway if spans.is_on() else Gateway)(endpoints, catalogue, clock),
            mcp=McpServers(keys, tasks, clock),
            memory_backend=memory_backend(settings, database, closing),
            data_folder=paths.data,
        )
        stop = anyio.Event()
        if database.is_shared:
            from sessiond.cluster.member import Member

            member = Member(resources, methods, stop.set)
            await tasks.start(member.run)
            daemon = member.daemon
        else:
            daemon = Daemon.alone(Host(resources, tasks, ThreadOwnership()), methods, stop.set)
            await daemon.host.start()
        daemon.listen = partial(_listen, daemon, tasks, anyio.Lock())
        if settings.http.listen:
            await daemon.listen()
        tasks.start_soon(serve_and_watch, daemon, sockets, database, ownership.take, clock)
        tasks.start_soon(resources.counter.load, paths.vocabulary, settings.offline)
        log.info(
            "[daemon] ready version=%s pid=%d socket=%s", __version__, os.getpid(), paths.socket
        )
        yield Running(daemon, stop)
        log.info("[daemon] stopping")
        await daemon.host.turns.drain(resources.config.settings.daemon.shutdown_grace_s)


async def _listen(daemon: Daemon, tasks: TaskGroup, opening: anyio.Lock) -> str:
    """Open the HTTP listener, unless it is open, and return its URL."""
    async with opening:
        if daemon.http_url is None:
            http = await workers.run(_http_listener, daemon.host.config.settings.http.a2a)
            address = daemon.host.config.settings.http.listen or "127.0.0.1:0"
            daemon.http_url = await tasks.start(http.serve, daemon, address)
            log.info("[http] listening url=%s", daemon.http_url)
        return daemon.http_url


def _http_listener(with_a2a: bool) -> ModuleType:
    if with_a2a:
        require_a2a()
        import sessiond.http.a2a.routes  # noqa: F401  # It is slow, so not on the event loop.
    require_http()
    from sessiond.http import listener

    return listener


@asynccontextmanager
async def _opened(paths: Paths, settings: DatabaseSettings) -> AsyncIterator[Database]:
    opening: AbstractAsyncContextManager[Database]
    if settings.url:
        from sessiond.store.postgres.database import open_shared

        opening = open_shared(settings)
    else:
        await anyio.to_thread.run_sync(upgrade, paths)
        opening = open_database(paths.database, settings, paths.backups)
    async with opening as database:
        yield database


def memory_backend(
    settings: Settings, database: Database, closing: AsyncExitStack
) -> MemoryBackend:
    """Make the configured memory backend: the database's own, or a plug-in's."""
    if (name := settings.daemon.memory_backend) is None:
        return DatabaseBackend(database)
    backend = IsolatedBackend(name, settings.daemon.memory_backend_options)
    closing.callback(backend.close)
    return cast(MemoryBackend, backend)


def report_fault(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Log an exception that reached the event loop, whose own report would quote values."""
    error = context.get("exception")
    # anyio raises this one, harmlessly, when a socket becomes readable as its reader is cancelled.
    if not isinstance(error, asyncio.InvalidStateError) and not processes.is_noise(error):
        log.error("[daemon] the event loop met %s", loggable(error) if error else "a fault")
