"""Clients that bring their own host. It starts at their first use, and stops when they close."""

import os
from functools import partial
from typing import Any

import anyio

from sessiond.client.aio import AsyncClient, Attachments
from sessiond.client.sync import Client
from sessiond.config.paths import Paths
from sessiond.embedded.hosting import HostThread, checked_tables


class AsyncEmbeddedClient(AsyncClient):
    """An `AsyncClient` that runs its own host in this process, and needs no daemon."""

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        settings: dict[str, Any] | None = None,
        attachments: Attachments = "inline",
    ) -> None:
        """Make a client, whose host starts at its first use.

        `home` is a folder for sessiond alone, as in SESSIOND_HOME. Unset: the daemon's folders.
        `settings` has the tables of config.toml, and beats that file and the environment.
        """
        environ = os.environ if home is None else {"SESSIOND_HOME": os.fspath(home) or "."}
        paths = Paths.from_environment(environ)
        super().__init__(paths.socket, attachments=attachments)
        self._host = HostThread(paths, checked_tables(settings))
        self._session.link.prepare = partial(anyio.to_thread.run_sync, self._host.start)

    async def close(self) -> None:
        """Close the client and stop its host.

        Replies that are streaming get `shutdown_grace_s` to finish.
        """
        with anyio.CancelScope(shield=True):
            await super().close()
            await anyio.to_thread.run_sync(self._host.stop)


class EmbeddedClient(Client):
    """The blocking form of `AsyncEmbeddedClient`."""

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        settings: dict[str, Any] | None = None,
        attachments: Attachments = "inline",
    ) -> None:
        super().__init__()
        self._inner = AsyncEmbeddedClient(home, settings=settings, attachments=attachments)
