"""A read-only host in this process, which answers for a daemon that is not running.

It is the daemon's own handlers on a private socket, so every client works with it unchanged. It
takes no lock, recovers no turn, runs no background job, and contacts no provider or MCP server.
"""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import NoReturn

import anyio
from anyio.from_thread import start_blocking_portal

from sessiond.config.keys import Keys
from sessiond.config.load import load_settings
from sessiond.config.paths import Paths
from sessiond.core.clock import Clock
from sessiond.core.errors import Unavailable
from sessiond.daemon import memory_backend, report_fault
from sessiond.platform import processes
from sessiond.prompt.tokens import TokenCounter
from sessiond.providers.catalogue.lookup import Catalogue
from sessiond.providers.catalogue.server_lists import ServerLists
from sessiond.providers.endpoints import Endpoints
from sessiond.providers.gateway import Gateway
from sessiond.providers.local.supervisor import LocalModels
from sessiond.runtime.config import Config
from sessiond.runtime.host import Host, Resources
from sessiond.runtime.ownership import ThreadOwnership
from sessiond.server import listener
from sessiond.server.handlers import METHODS
from sessiond.server.methods import Daemon, Methods
from sessiond.store.read_only import open_read_only
from sessiond.tools.mcp_servers import McpServers


@contextmanager
def read_only_host(paths: Paths) -> Iterator[tuple[Path, str]]:
    """Serve from a background thread. Yields the socket to connect to, and the database's name."""
    raised: BaseException | None = None
    with tempfile.TemporaryDirectory(prefix="sessiond-") as folder:
        socket = Path(folder, "socket")
        with (
            start_blocking_portal(backend_options=processes.PLAIN_LOOP) as portal,
            portal.wrap_async_context_manager(_serving(paths, socket)) as name,
        ):
            try:
                yield socket, name
            except BaseException as error:  # The host's task group would wrap it.
                raised = error
    if raised:
        raise raised


@asynccontextmanager
async def _serving(paths: Paths, socket: Path) -> AsyncIterator[str]:
    asyncio.get_running_loop().set_exception_handler(report_fault)
    load, clock = partial(load_settings, paths.config), Clock()
    settings = load()
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(
            open_read_only(paths.database, settings.database)
        )
        backend = memory_backend(settings, database, stack)
        listening = stack.enter_context(listener.bound_socket(socket))
        tasks = anyio.create_task_group()
        keys = Keys(paths.keys)
        endpoints = _NoEndpoints(LocalModels(tasks, paths.models, True), keys)
        catalogue = Catalogue(ServerLists(paths.model_lists, None, clock, tasks), clock)
        resources = Resources(
            config=Config(settings, catalogue),
            load=load,
            clock=clock,
            database=database,
            counter=_CounterOnDemand(paths.vocabulary),
            keys=keys,
            catalogue=catalogue,
            gateway=Gateway(endpoints, catalogue, clock),
            mcp=McpServers(keys, tasks, clock),
            memory_backend=backend,
            data_folder=paths.data,
            read_only=True,
        )
        host = Host(resources, tasks, ThreadOwnership())
        await host.start()
        async with tasks:
            daemon = Daemon.alone(host, _methods(), tasks.cancel_scope.cancel)
            tasks.start_soon(listener.accept_forever, listening, daemon)
            yield database.name
            tasks.cancel_scope.cancel()


def _methods() -> Methods:
    return Methods(
        (name, method if method.read_only else method._replace(handler=_refuse))
        for name, method in METHODS.items()
    )


async def _refuse(*ignored: object) -> NoReturn:
    raise Unavailable("That needs a daemon, and none is running.", "Run `sessiond serve`.")


class _NoEndpoints(Endpoints):
    """Endpoints that lead nowhere, so that no model is called."""

    async def of(self, *ignored: object, **more: object) -> NoReturn:
        await _refuse()


class _CounterOnDemand(TokenCounter):
    """A token counter that loads its vocabulary at first use.

    The vocabulary takes half a second to load, and most questions do not need it.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._unread: Path | None = folder

    async def settled(self) -> None:
        if folder := self._unread:
            self._unread = None
            await self.load(folder, offline=True)
        await super().settled()
